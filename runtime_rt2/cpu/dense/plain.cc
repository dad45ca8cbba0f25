// Products and convolutions of float64 and of integers, in plain loops.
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

// Each row of the output is a sum of `depth` rows of weights, times one number each.
// Kind::AddTerms<T>(data, row, y) adds them up.
template <class Kind>
class PlainKernel : public Kernel {
 public:
  void Run(const StepData& data) override {
    // Unsigned arithmetic wraps around, and gives the bits of the signed result.
    if (dtype_ == DataType::kDouble) return RunAs<double>(data);
    SizeOf(dtype_) == 4 ? RunAs<uint32_t>(data) : RunAs<uint64_t>(data);
  }

  double flops() const override { return 2.0 * y_.rows * y_.columns * depth_; }

 protected:
  void PrepareOutput(const Operand& y, int64_t depth) {
    dtype_ = y.dtype;
    y_ = RowLayoutOf(y);
    depth_ = depth;
  }

  template <class T>
  static void AddMultiple(T factor, const T* weights, int64_t stride, int64_t count, T* y) {
    for (int64_t i = 0; i < count; ++i) y[i] += factor * weights[i * stride];
  }

 private:
  friend Kind;
  PlainKernel() = default;

  template <class T>
  void RunAs(const StepData& data) const {
    if (y_.columns == 0) return;
    const auto grain = static_cast<int64_t>(kTaskWork / 8 / y_.columns / (depth_ + 1)) + 1;
    data.pool.ParallelRanges(y_.rows, grain, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t row = begin; row < end; ++row) {
        ThrowIfInterrupted();
        T* y = data.output<T>(contract::Transform::kY) + row * y_.stride;
        std::fill_n(y, y_.columns, T{0});
        static_cast<const Kind*>(this)->AddTerms(data, row, y);
      }
    });
  }

  DataType dtype_ = DataType::kUndefined;
  RowLayout y_;
  int64_t depth_ = 0;
};

class PlainMatMul final : public PlainKernel<PlainMatMul> {
  using Step = contract::PlainMatMul;

 public:
  size_t Prepare(const StepShapes& shapes) override {
    a_ = shapes[Step::kX];
    b_ = shapes[Step::kW];
    PrepareOutput(shapes[Step::kY], a_.dims.back());
    return 0;
  }

  template <class T>
  void AddTerms(const StepData& data, int64_t row, T* y) const {
    if (a_.dims.back() == 0) return;
    const size_t axis = a_.rank() - 2;
    const int64_t batch = row / a_.dims[axis];
    const T* a =
        data.input<T>(Step::kX) + BatchOffset(a_, batch) + row % a_.dims[axis] * a_.strides[axis];
    const T* b = data.input<T>(Step::kW) + BatchOffset(b_, batch);
    for (int64_t k = 0; k < a_.dims.back(); ++k) {
      AddMultiple(a[k * a_.strides.back()], b + k * b_.strides[axis], b_.strides.back(),
                  b_.dims.back(), y);
    }
  }

  std::string_view name() const override { return "PlainMatMul"; }

 private:
  Operand a_;
  Operand b_;
};

class PlainConv final : public PlainKernel<PlainConv> {
  using Step = contract::PlainConv;

 public:
  explicit PlainConv(const Window& window) : window_(window) {}

  size_t Prepare(const StepShapes& shapes) override {
    window_.Prepare(shapes);
    const Operand& y = shapes[Step::kY];
    groups_ = shapes[Step::kW].dims[0];
    inputs_ = window_.channels / groups_;
    outputs_ = y.dims.back() / groups_;
    PrepareOutput(y, window_.taps() * inputs_);
    return 0;
  }

  template <class T>
  void AddTerms(const StepData& data, int64_t row, T* y) const {
    const Pixel pixel = window_.OutputPixel(row);
    for (int64_t tap = 0; tap < window_.taps(); ++tap) {
      int64_t offset = 0;
      if (!window_.Locate(pixel, tap, offset)) continue;
      for (int64_t channel = 0; channel < window_.channels; ++channel) {
        const int64_t group = channel / inputs_;
        const int64_t filter_row = (group * window_.taps() + tap) * inputs_ + channel % inputs_;
        AddMultiple(data.input<T>(Step::kX)[offset + channel],
                    data.input<T>(Step::kW) + filter_row * outputs_, 1, outputs_,
                    y + group * outputs_);
      }
    }
  }

  std::string_view name() const override { return "PlainConv"; }

 private:
  Window window_;
  int64_t groups_ = 0;
  int64_t inputs_ = 0;
  int64_t outputs_ = 0;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::PlainMatMul& /*op*/) {
  return std::make_unique<PlainMatMul>();
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::PlainConv& op) {
  return std::make_unique<PlainConv>(ReadWindow(op.window()));
}

}  // namespace rt2
