// The boundary between the executor and the hardware.
//
// The executor keeps the registers on the host and never touches a buffer's bytes itself: it only
// does arithmetic on the addresses that it gets from here, and hands them to the device's kernels.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "runtime_rt2/device/kernel.h"

namespace rt2 {

struct ModelOptions;
namespace fb {
struct Plan;
struct Step;
}  // namespace fb

// One loaded model's hold on a device. Any number of threads may call it at once.
class Device {
 public:
  virtual ~Device() = default;

  // The weight section, where this device's kernels can read it.
  virtual std::span<const std::byte> weights() const = 0;

  // 64-byte aligned. Throws Error(kOutOfMemory).
  virtual std::byte* Allocate(size_t bytes) = 0;
  virtual void Free(std::byte* memory) noexcept = 0;
  // Within the device or to the host, after all kernels that have been run.
  virtual void Copy(void* to, const std::byte* from, size_t bytes) = 0;

  virtual std::unique_ptr<Kernel> MakeKernel(const fb::Step& step) = 0;
};

// Opens options.device for a verified plan. The plan and the weights outlive the result.
std::unique_ptr<Device> OpenDevice(const fb::Plan& plan, std::span<const std::byte> weights,
                                   const ModelOptions& options);

}  // namespace rt2
