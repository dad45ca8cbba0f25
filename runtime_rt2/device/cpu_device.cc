#include <cstdlib>
#include <cstring>
#include <memory>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/custom/custom_steps.h"
#include "runtime_rt2/dense/dense.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/device/host.h"
#include "runtime_rt2/format/plan_generated.h"
#include "runtime_rt2/kernels/kernels.h"
#include "runtime_rt2/model.h"

namespace rt2 {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice(const fb::Plan& plan, std::span<const std::byte> weights, const ModelOptions& options)
      : weights_(weights), custom_steps_(plan, weights, options) {}

  std::span<const std::byte> weights() const override { return weights_; }

  std::byte* Allocate(size_t bytes) override { return AllocateHostMemory(bytes); }
  void Free(std::byte* memory) noexcept override { std::free(memory); }
  void Copy(void* to, const std::byte* from, size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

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
  std::span<const std::byte> weights_;
  CustomSteps custom_steps_;
};

}  // namespace

std::unique_ptr<Device> OpenDevice(const fb::Plan& plan, std::span<const std::byte> weights,
                                   const ModelOptions& options) {
  if (options.device == "cuda") {
    throw Error(Code::kUnsupported, "this runtime has no CUDA device; the only device is 'cpu'");
  }
  if (options.device != "cpu") {
    throw Error(Code::kInvalidArgument, "unknown device '{}'; the only device is 'cpu'",
                options.device);
  }
  return std::make_unique<CpuDevice>(plan, weights, options);
}

}  // namespace rt2
