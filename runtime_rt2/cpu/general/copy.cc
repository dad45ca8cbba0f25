// Copy and Iota.
#include <array>
#include <memory>
#include <vector>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/general/indices.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/cpu/general/loop_nest.h"

namespace rt2 {
namespace {

class CopyKernel final : public Kernel {
 public:
  size_t Prepare(const StepShapes& shapes) override {
    pairs_.resize(shapes.inputs.size());
    for (size_t i = 0; i < pairs_.size(); ++i) {
      const Operand& from = shapes.inputs[i];
      const Operand& to = shapes.outputs[i];
      pairs_[i].element_size = SizeOf(to.dtype);
      LoopNest& nest = pairs_[i].nest;
      nest.Reset(std::array{to, from}, LoopNest::Order::kFastest);
      // A narrow border costs a cache line for each row, however little of it is written.
      constexpr int64_t kLineBytes = 64, kLineCost = 16;
      if (nest.row_step(0) > kLineBytes && nest.columns() > 0 && nest.columns() < kLineCost / 2)
        nest.Reset(std::array{to, from}, LoopNest::Order::kFastest, kLineCost / nest.columns());
    }
    return 0;
  }

  void Run(const StepData& data) override {
    for (size_t i = 0; i < pairs_.size(); ++i) {
      const LoopNest& nest = pairs_[i].nest;
      nest.ForEachPatch(data.pool, [&](const LoopNest::Patch& patch, int) {
        CopyTile(nest.At(1, data.inputs[i], patch), nest.At(0, data.outputs[i], patch), patch.rows,
                 patch.columns, pairs_[i].element_size);
      });
    }
  }

  std::string_view name() const override { return "Copy"; }

 private:
  struct Pair {
    size_t element_size;
    LoopNest nest;
  };

  std::vector<Pair> pairs_;
};

class IotaKernel final : public Kernel {
  using Step = contract::Iota;

 public:
  size_t Prepare(const StepShapes& shapes) override {
    y_ = shapes[Step::kY];
    return 0;
  }

  void Run(const StepData& data) override {
    auto* y = data.output<int64_t>(Step::kY);
    const auto fill = [y, stride = y_.strides[0]](int64_t begin, int64_t end, int /*worker*/) {
      if (stride == 1) return RT2_DISPATCH(kIndexKernels).count_up(begin, end, y);
      for (int64_t i = begin; i < end; ++i) y[i * stride] = i;
    };
    data.pool.ParallelRanges(y_.dims[0], kParallelGrain, fill);
  }

  std::string_view name() const override { return "Iota"; }

 private:
  Operand y_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Copy&) {
  return std::make_unique<CopyKernel>();
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Iota&) {
  return std::make_unique<IotaKernel>();
}

}  // namespace rt2
