// The boundary between the executor and the hardware. docs/devices.md explains how to implement it.
//
// The executor keeps the registers on the host and never touches a buffer's bytes itself: it only
// does arithmetic on the addresses that it gets from here, and hands them to the device's kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "runtime_rt2/device/kernel.h"

namespace rt2 {

struct ModelOptions;
namespace fb {
struct Plan;
struct Step;
struct View;
enum class Precision : uint8_t;
}  // namespace fb

// The work of one run at a time, which takes effect in order. Only Wait has to block.
class Stream {
 public:
  virtual ~Stream() = default;

  // 64-byte aligned. Throws Error(kOutOfMemory).
  virtual std::byte* Allocate(size_t bytes) = 0;
  virtual void Free(std::byte* memory) noexcept = 0;
  // Either side may be in the host's memory or the device's.
  virtual void Copy(void* to, const void* from, size_t bytes) = 0;
  // Throws what the kernels that have run could not throw at the time.
  virtual void Wait() {}

  // Operands in the weights come to the kernel by their addresses in the file, on the host.
  virtual std::unique_ptr<Kernel> MakeKernel(const fb::Step& step) = 0;
  // `run` runs replayable kernels, and does the same whenever `key` is the same. So a device may
  // record it, and repeat the recording in its place.
  virtual void Replay(std::span<const int64_t> /*key*/, const std::function<void()>& run) { run(); }
  // A view's type, unless the device takes up its permission to keep the elements in 16 bits.
  virtual DataType StoredType(const fb::View& view) const;
  // If it does, these copy such elements to and from float32 in the host's memory, for HostStep.
  virtual void Widen(float* to, const std::byte* from, DataType stored, size_t count);
  virtual void Narrow(std::byte* to, const float* from, DataType stored, size_t count);
  // Whether it takes up the permission to keep views as rounded rows: see Operand::rounded.
  virtual bool KeepsRoundedRows() const { return false; }
};

// Float32 for Origin.
DataType TypeOf(fb::Precision precision);
// The StoredType of a device that keeps 16 bits wherever the plan allows it.
DataType NarrowestType(const fb::Plan& plan, const fb::View& view);

// One loaded model's hold on a device. Any number of threads may call it at once.
class DeviceModel {
 public:
  virtual ~DeviceModel() = default;
  virtual std::unique_ptr<Stream> OpenStream() = 0;
};

struct DeviceMemory {
  size_t free = 0;
  size_t total = 0;
};

// It lasts as long as the process. Any number of threads may call it at once.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string hardware_name() const = 0;
  // If not, a run copies its inputs to memory of its own, and its outputs from there.
  virtual bool has_host_memory() const = 0;
  // In bytes. By default, the host's.
  virtual DeviceMemory Memory() const;

  // Memory for callers' tensors. These calls take effect before any run that begins after them.
  virtual std::shared_ptr<std::byte> Allocate(size_t bytes) = 0;
  virtual void Copy(void* to, const void* from, size_t bytes) = 0;
  virtual void Fill(void* to, int byte, size_t bytes) = 0;
  // Waits for all that the process has asked of the hardware, through any library.
  virtual void Wait() noexcept {}

  // The plan is verified. All three arguments outlive the result.
  virtual std::unique_ptr<DeviceModel> Load(const fb::Plan& plan,
                                            std::span<const std::byte> weights,
                                            const ModelOptions& options) = 0;
};

// Its kernels are also the fallback of other devices: see host_step.h.
Device& CpuDevice();

}  // namespace rt2
