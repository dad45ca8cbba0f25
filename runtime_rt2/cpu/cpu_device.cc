#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "runtime_rt2/api/model_options.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/cpu/dense/dense.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/custom/custom_steps.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/format/plan_generated.h"

namespace rt2 {
namespace {

class CpuStream final : public Stream {
 public:
  explicit CpuStream(const CustomSteps& custom_steps) : custom_steps_(custom_steps) {}

  std::byte* Allocate(size_t bytes) override { return AllocateWorkMemory(bytes); }
  void Free(std::byte* memory) noexcept override { std::free(memory); }
  void Copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }

  std::unique_ptr<Kernel> MakeKernel(const fb::Step& step) override {
    // clang-format off
    switch (step.op_type()) {
      case fb::Op::Elementwise: return rt2::MakeKernel(*step.op_as_Elementwise());
      case fb::Op::Copy: return rt2::MakeKernel(*step.op_as_Copy());
      case fb::Op::RandomBits: return rt2::MakeKernel(*step.op_as_RandomBits());
      case fb::Op::Iota: return rt2::MakeKernel(*step.op_as_Iota());
      case fb::Op::Reduce: return rt2::MakeKernel(*step.op_as_Reduce());
      case fb::Op::Cumulate: return rt2::MakeKernel(*step.op_as_Cumulate());
      case fb::Op::Gather: return rt2::MakeKernel(*step.op_as_Gather());
      case fb::Op::Scatter: return rt2::MakeKernel(*step.op_as_Scatter());
      case fb::Op::NonZero: return rt2::MakeKernel(*step.op_as_NonZero());
      case fb::Op::TopK: return rt2::MakeKernel(*step.op_as_TopK());
      case fb::Op::Unique: return rt2::MakeKernel(*step.op_as_Unique());
      case fb::Op::NonMaxSuppression: return rt2::MakeKernel(*step.op_as_NonMaxSuppression());
      case fb::Op::Dense: return MakeDenseKernel(*step.op_as_Dense());
      case fb::Op::Custom: return custom_steps_.MakeKernel(*step.op_as_Custom());
      default: RejectPlan("a known kind of step");
    }
    // clang-format on
  }

 private:
  const CustomSteps& custom_steps_;
};

class CpuModel final : public DeviceModel {
 public:
  CpuModel(const fb::Plan& plan, std::span<const std::byte> weights, const ModelOptions& options)
      : custom_steps_(plan, weights, options) {}

  std::unique_ptr<Stream> OpenStream() override {
    return std::make_unique<CpuStream>(custom_steps_);
  }

 private:
  CustomSteps custom_steps_;
};

class Cpu final : public Device {
 public:
  std::string hardware_name() const override { return "CPU"; }
  bool has_host_memory() const override { return true; }

  std::shared_ptr<std::byte> Allocate(size_t bytes) override { return SharedHostMemory(bytes); }
  void Copy(void* to, const void* from, size_t bytes) override { std::memmove(to, from, bytes); }
  void Fill(void* to, int byte, size_t bytes) override { std::memset(to, byte, bytes); }

  std::unique_ptr<DeviceModel> Load(const fb::Plan& plan, std::span<const std::byte> weights,
                                    const ModelOptions& options) override {
    return std::make_unique<CpuModel>(plan, weights, options);
  }
};

}  // namespace

Device& CpuDevice() {
  // Never destroyed, as other threads may still run models while the process exits.
  static Device& cpu = *new Cpu();
  return cpu;
}

}  // namespace rt2
