// Quantises a tensor over its own range.
#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

// A few microseconds of work.
constexpr int64_t kGrain = 1 << 14;

class DynamicQuantize final : public Kernel {
  using Step = contract::DynamicQuantize;

 public:
  size_t Prepare(const StepShapes& shapes) override {
    x_ = RowLayoutOf(shapes[Step::kX]);
    y_stride_ = RowLayoutOf(shapes[Step::kY]).stride;
    ranges_.resize(shapes.threads);
    return 0;
  }

  void Run(const StepData& data) override {
    const ByteKernels& kernels = RT2_DISPATCH(kByteKernels);
    const ConstRows x = {data.input<float>(Step::kX), x_.stride};
    std::ranges::fill(ranges_, FloatRange());
    ForEachPiece(data, [&](int64_t row, Range columns, int worker) {
      kernels.widen_range(x.row(row) + columns.begin, columns.size(), ranges_[worker]);
    });
    FloatRange range;
    for (const FloatRange& part : ranges_) {
      const float ends[] = {part.least, part.greatest};
      kernels.widen_range(ends, 2, range);
    }

    const float width = range.greatest - range.least;
    const float scale = width == 0 ? 1 : width / UINT8_MAX;
    const float zero = std::fmin(std::fmax(std::nearbyint(-range.least / scale), 0.0F), UINT8_MAX);
    const Rounding rounding = {.zero = static_cast<int32_t>(zero)};
    *data.output<float>(Step::kScale) = scale;
    *data.output<uint8_t>(Step::kZero) = rounding.zero;
    const RowsOf<uint8_t> y = {data.output<uint8_t>(Step::kY), y_stride_};
    ForEachPiece(data, [&](int64_t row, Range columns, int /*worker*/) {
      RT2_DISPATCH(kEpilogueKernels)
          .quantize({x.At(row, columns.begin), 1, columns.size()}, scale, rounding,
                    y.At(row, columns.begin));
    });
  }

  std::string_view name() const override { return "DynamicQuantize"; }

 private:
  // Calls body(row, columns, worker) for pieces that cover the input.
  template <class Body>
  void ForEachPiece(const StepData& data, const Body& body) const {
    data.pool.ParallelRanges(x_.rows * x_.columns, kGrain,
                             [&](int64_t at, int64_t end, int worker) {
                               while (at < end) {
                                 const int64_t column = at % x_.columns;
                                 const int64_t count = std::min(end - at, x_.columns - column);
                                 body(at / x_.columns, Range{column, column + count}, worker);
                                 at += count;
                               }
                             });
  }

  RowLayout x_;
  int64_t y_stride_ = 0;
  std::vector<FloatRange> ranges_;  // Of what each worker has seen.
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::DynamicQuantize& /*op*/) {
  return std::make_unique<DynamicQuantize>();
}

}  // namespace rt2
