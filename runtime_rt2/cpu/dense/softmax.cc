// The Softmax step.
#include "runtime_rt2/cpu/dense/softmax.h"

#include <memory>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

class Softmax final : public Kernel {
  using Step = contract::Softmax;

 public:
  explicit Softmax(bool log) : log_(log) {}

  size_t Prepare(const StepShapes& shapes) override {
    x_ = RowLayoutOf(shapes[Step::kX]);
    y_ = RowLayoutOf(shapes[Step::kY]);
    return 0;
  }

  void Run(const StepData& data) override {
    if (x_.columns == 0) return;
    constexpr int64_t kElementsPerTask = 8192, kRowAsElements = 64;
    const ConstRows x = {data.input<float>(Step::kX), x_.stride};
    const Rows y = {data.output<float>(Step::kY), y_.stride};
    const SoftmaxKernels& kernels = RT2_DISPATCH(kSoftmaxKernels);
    const auto softmax = log_ ? kernels.log_softmax : kernels.softmax;
    const auto run = [&](int64_t begin, int64_t end, int /*worker*/) {
      softmax({.x = x.At(begin, 0), .y = y.At(begin, 0), .rows = end - begin, .size = x_.columns});
    };
    data.pool.ParallelRanges(x_.rows, DivideUp(kElementsPerTask, x_.columns + kRowAsElements), run);
  }

  std::string_view name() const override { return log_ ? "LogSoftmax" : "Softmax"; }

 private:
  bool log_;
  RowLayout x_;
  RowLayout y_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Softmax& op) {
  return std::make_unique<Softmax>(op.log());
}

}  // namespace rt2
