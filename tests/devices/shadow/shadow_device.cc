// The device "shadow", which tests the boundary without a GPU. The host cannot touch its memory, it
// does nothing until it is waited for, and it replays recordings and stores 16 bits wherever it
// may.
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/contracts/contract.h"
#include "runtime_rt2/device/blame.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/device/host_step.h"
#include "runtime_rt2/device/library.h"
#include "runtime_rt2/format/weight_table.h"
#include "tests/devices/shadow/memory.h"
#include "tests/devices/shadow/steps.h"

namespace rt2::shadow {
namespace {

using Queue = std::vector<std::function<void()>>;

void CopyNow(void* to, const void* from, size_t bytes) {
  std::memmove(ContentsOrHost(to, bytes), ContentsOrHost(from, bytes), bytes);
}

class ShadowKernel final : public Kernel {
 public:
  ShadowKernel(const fb::Plan& plan, const fb::Step& step, Stream& stream, Stream& cpu,
               Queue& queue)
      : plan_(plan),
        step_(step),
        stream_(stream),
        queue_(queue),
        on_host_(plan, step, stream, cpu) {}

  size_t Prepare(const StepShapes& shapes) override {
    shapes_ = shapes;
    function_ = FindStep(step_, shapes);
    return function_ != nullptr ? 0 : on_host_.Prepare(shapes);
  }

  void Run(const StepData& data) override {
    if (function_ == nullptr) return on_host_.Run(data);
    Call call = {&step_};
    for (uint32_t i = 0; i < shapes_.inputs.size(); ++i) {
      call.inputs.push_back(Bind(*step_.inputs()->Get(i), shapes_.inputs[i], data.inputs[i]));
    }
    for (uint32_t i = 0; i < shapes_.outputs.size(); ++i) {
      call.outputs.push_back(Bind(*step_.outputs()->Get(i), shapes_.outputs[i], data.outputs[i]));
    }
    queue_.emplace_back([function = function_, call = std::move(call)] {
      try {
        function(call);
      } catch (const Error& error) {
        throw Blaming(*call.step, error);
      }
    });
  }

  bool replayable() const override { return function_ != nullptr; }
  std::string_view name() const override {
    return function_ != nullptr ? Contract(step_.op_type(), step_.op()).name() : on_host_.name();
  }

 private:
  Binding Bind(const fb::View& view, const Operand& operand, const std::byte* address) const {
    if (!operand.present()) return {};
    return {address,
            stream_.StoredType(view),
            {operand.dims.begin(), operand.dims.end()},
            {operand.strides.begin(), operand.strides.end()},
            operand.encoding,
            WeightOf(plan_, view) != nullptr};
  }

  const fb::Plan& plan_;
  const fb::Step& step_;
  const Stream& stream_;
  Queue& queue_;
  HostStep on_host_;
  StepShapes shapes_;
  StepFunction function_ = nullptr;
};

class ShadowStream final : public Stream {
 public:
  ShadowStream(const fb::Plan& plan, std::unique_ptr<Stream> cpu)
      : plan_(plan), cpu_(std::move(cpu)) {}

  std::byte* Allocate(size_t bytes) override {
    const std::shared_ptr<std::byte> memory = AllocateDeviceMemory(bytes);
    return allocations_.emplace(memory.get(), memory).first->first;
  }

  // The queue holds the memory until the work before this has run.
  void Free(std::byte* memory) noexcept override {
    queue_.emplace_back([held = allocations_.extract(memory).mapped()] {});
  }

  void Copy(void* to, const void* from, size_t bytes) override {
    queue_.emplace_back([=] { CopyNow(to, from, bytes); });
  }

  void Wait() override {
    for (const std::function<void()>& work : std::exchange(queue_, {})) work();
  }

  std::unique_ptr<Kernel> MakeKernel(const fb::Step& step) override {
    return std::make_unique<ShadowKernel>(plan_, step, *this, *cpu_, queue_);
  }

  // A recording outlives the memory that it names, so a key that misses a change shows.
  void Replay(std::span<const int64_t> key, const std::function<void()>& run) override {
    constexpr size_t kMaxRecordings = 1024;
    if (recordings_.size() >= kMaxRecordings) recordings_.clear();
    const auto [entry, is_new] = recordings_.try_emplace({key.begin(), key.end()});
    Queue& recording = entry->second;
    if (is_new) {
      queue_.swap(recording);
      run();
      queue_.swap(recording);
    }
    queue_.insert(queue_.end(), recording.begin(), recording.end());
  }

  DataType StoredType(const fb::View& view) const override { return NarrowestType(plan_, view); }

  void Widen(float* to, const std::byte* from, DataType stored, size_t count) override {
    queue_.emplace_back([=] {
      const std::byte* elements = Contents(from, {0, static_cast<int64_t>(2 * count)});
      for (size_t i = 0; i < count; ++i) to[i] = LoadFloat(elements + 2 * i, stored);
    });
  }

  void Narrow(std::byte* to, const float* from, DataType stored, size_t count) override {
    queue_.emplace_back([=] {
      std::byte* elements = Contents(to, {0, static_cast<int64_t>(2 * count)});
      for (size_t i = 0; i < count; ++i) StoreFloat(from[i], elements + 2 * i, stored);
    });
  }

 private:
  const fb::Plan& plan_;
  std::unique_ptr<Stream> cpu_;
  Queue queue_;
  std::map<std::byte*, std::shared_ptr<std::byte>> allocations_;
  std::map<std::vector<int64_t>, Queue> recordings_;
};

class ShadowModel final : public DeviceModel {
 public:
  ShadowModel(const fb::Plan& plan, std::unique_ptr<DeviceModel> on_cpu)
      : plan_(plan), on_cpu_(std::move(on_cpu)) {}

  std::unique_ptr<Stream> OpenStream() override {
    return std::make_unique<ShadowStream>(plan_, on_cpu_->OpenStream());
  }

 private:
  const fb::Plan& plan_;
  std::unique_ptr<DeviceModel> on_cpu_;
};

class ShadowDevice final : public Device {
 public:
  std::string hardware_name() const override { return "Shadow"; }
  bool has_host_memory() const override { return false; }

  std::shared_ptr<std::byte> Allocate(size_t bytes) override { return AllocateDeviceMemory(bytes); }
  void Copy(void* to, const void* from, size_t bytes) override { CopyNow(to, from, bytes); }
  void Fill(void* to, int byte, size_t bytes) override {
    std::memset(ContentsOrHost(to, bytes), byte, bytes);
  }

  std::unique_ptr<DeviceModel> Load(const fb::Plan& plan, std::span<const std::byte> weights,
                                    const ModelOptions& options) override {
    return std::make_unique<ShadowModel>(plan, CpuDevice().Load(plan, weights, options));
  }
};

Device& Open() {
  static Device& device = *new ShadowDevice();
  return device;
}

}  // namespace
}  // namespace rt2::shadow

const rt2::DeviceLibrary rt2_device_library = {rt2::kDeviceInterface, rt2::shadow::Open};
