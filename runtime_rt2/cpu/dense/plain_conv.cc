// Convolutions of float64 and of integers, in plain loops.
#include <algorithm>
#include <memory>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/gemm/gemm.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

class PlainConv final : public Kernel {
  using Step = contract::PlainConv;

 public:
  explicit PlainConv(const Window& window) : window_(window) {}

  size_t Prepare(const StepShapes& shapes) override {
    window_.Prepare(shapes);
    const Operand& y = shapes[Step::kY];
    groups_ = shapes[Step::kW].dims[0];
    inputs_ = window_.channels / groups_;
    outputs_ = y.dims.back() / groups_;
    dtype_ = y.dtype;
    y_ = RowLayoutOf(y);
    depth_ = window_.taps() * inputs_;
    return 0;
  }

  void Run(const StepData& data) override {
    // Unsigned arithmetic wraps around, and gives the bits of the signed result.
    if (dtype_ == DataType::kDouble) return RunAs<double>(data);
    SizeOf(dtype_) == 4 ? RunAs<uint32_t>(data) : RunAs<uint64_t>(data);
  }

  double flops() const override { return 2.0 * y_.rows * y_.columns * depth_; }

  std::string_view name() const override { return "PlainConv"; }

 private:
  template <class T>
  void AddTerms(const StepData& data, int64_t row, T* y) const {
    const Pixel pixel = window_.OutputPixel(row);
    for (int64_t tap = 0; tap < window_.taps(); ++tap) {
      int64_t offset = 0;
      if (!window_.Locate(pixel, tap, offset)) continue;
      for (int64_t channel = 0; channel < window_.channels; ++channel) {
        const int64_t group = channel / inputs_;
        const int64_t filter_row = (group * window_.taps() + tap) * inputs_ + channel % inputs_;
        const T factor = data.input<T>(Step::kX)[offset + channel];
        const T* weights = data.input<T>(Step::kW) + filter_row * outputs_;
        for (int64_t i = 0; i < outputs_; ++i) y[group * outputs_ + i] += factor * weights[i];
      }
    }
  }

  template <class T>
  void RunAs(const StepData& data) const {
    if (y_.columns == 0) return;
    const auto grain = static_cast<int64_t>(kTaskWork / 8 / y_.columns / (depth_ + 1)) + 1;
    data.pool.ParallelRanges(y_.rows, grain, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t row = begin; row < end; ++row) {
        ThrowIfInterrupted();
        T* y = data.output<T>(Step::kY) + row * y_.stride;
        std::fill_n(y, y_.columns, T{0});
        AddTerms(data, row, y);
      }
    });
  }

  DataType dtype_ = DataType::kUndefined;
  RowLayout y_;
  int64_t depth_ = 0;
  Window window_;
  int64_t groups_ = 0;
  int64_t inputs_ = 0;
  int64_t outputs_ = 0;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::PlainConv& op) {
  return std::make_unique<PlainConv>(ReadWindow(op.window()));
}

}  // namespace rt2
