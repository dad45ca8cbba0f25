// MatMul and Conv in every number format, and the packing of weights that are not constant.
#include <algorithm>
#include <memory>
#include <optional>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/dense/narrow_groups.h"
#include "runtime_rt2/cpu/dense/quantized_depthwise.h"
#include "runtime_rt2/cpu/dense/step_epilogue.h"
#include "runtime_rt2/cpu/gemm/gemm.h"
#include "runtime_rt2/cpu/gemm/packing.h"
#include "runtime_rt2/cpu/gemm/winograd.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

class ProductKernel : public Kernel {
 public:
  double flops() const override {
    // Each int32 is a pair of int16.
    return (format().activations == DataType::kInt32 ? 4 : 2) * problem_.multiply_adds();
  }

 protected:
  using Step = contract::Product;

  explicit ProductKernel(const Epilogue& epilogue) : data_{.epilogue = epilogue} {}

  const NumberFormat& format() const { return problem_.kernel->format; }
  bool quantized() const { return data_.epilogue.dequantization.has_value(); }

  // `problem` has its sizes and its activations.
  size_t PrepareGemm(const StepShapes& shapes, const GemmProblem& problem,
                     bool transposed = false) {
    problem_ = problem;
    problem_.b = GemmWeights(shapes[Step::kW], transposed);
    problem_.kernel =
        &SelectMicroKernel(shapes[Step::kX].dtype, problem_.b.encoding(), problem_.rows);
    PrepareEpilogue(shapes, data_.epilogue);
    problem_.rounds_output = data_.epilogue.rounded;
    return gemm_.Prepare(problem_, shapes.threads);
  }

  void Bind(const StepData& step) {
    data_.a = step.input<std::byte>(Step::kX);
    data_.b = step.input<std::byte>(Step::kW);
    BindEpilogue(step, data_.epilogue);
  }

  GemmProblem problem_;
  GemmData data_;
  Gemm gemm_;
};

class MatMul final : public ProductKernel {
 public:
  MatMul(const Epilogue& epilogue, bool transposed)
      : ProductKernel(epilogue), transposed_(transposed) {}

  size_t Prepare(const StepShapes& shapes) override {
    const Operand& x = shapes[Step::kX];
    const Operand& y = shapes[Step::kY];
    if (quantized()) {
      return PrepareGemm(shapes, {.rows = RowLayoutOf(y).rows,
                                  .depth = x.dims.back(),
                                  .columns = y.dims.back(),
                                  .a = GemmActivations::OfRows(x)});
    }
    return PrepareGemm(shapes,
                       {.batches = BatchCount(y),
                        .rows = y.dims[y.rank() - 2],
                        .depth = x.dims.back(),
                        .columns = y.dims.back(),
                        .a = GemmActivations::OfMatrices(x)},
                       transposed_);
  }

  void Run(const StepData& step) override {
    Bind(step);
    gemm_.Run(data_, step);
  }

  std::string_view name() const override { return format().matmul_name; }

 private:
  bool transposed_;
};

class Conv final : public ProductKernel {
 public:
  Conv(const Window& window, const Epilogue& epilogue, bool direct)
      : ProductKernel(epilogue), window_(window), direct_(direct) {}

  size_t Prepare(const StepShapes& shapes) override {
    window_.Prepare(shapes);
    const Operand& x = shapes[Step::kX];
    const int64_t groups = shapes[Step::kW].dims[0];
    const size_t scratch_bytes =
        PrepareGemm(shapes, {.batches = groups,
                             .rows = window_.output_pixels(),
                             .depth = window_.taps() * (window_.channels / groups),
                             .columns = shapes[Step::kY].dims.back() / groups,
                             .a = x.rounded ? GemmActivations::OfRoundedImage(window_, groups)
                                            : GemmActivations::OfImage(x.dtype, window_, groups)});
    took_winograd_ = false;
    narrow_groups_.reset();
    tries_winograd_ = !direct_ && Winograd::Pays(problem_);
    // Over so many pixels, transforming the filter of each group pays.
    constexpr int64_t kManyPixels = 256;
    if (!quantized() && NarrowGroups::Applies(problem_) &&
        !(tries_winograd_ && problem_.rows >= kManyPixels))
      return narrow_groups_.emplace().Prepare(problem_, shapes.threads);
    if (!tries_winograd_) return scratch_bytes;
    return std::max(scratch_bytes, winograd_.Prepare(problem_, shapes.threads));
  }

  void Run(const StepData& step) override {
    Bind(step);
    if (!quantized()) data_.a_gate = {step.input<float>(contract::Conv::kGate), window_.channels};
    if (narrow_groups_) return narrow_groups_->Run(data_, step);
    took_winograd_ = tries_winograd_ && winograd_.Run(data_, step);
    if (!took_winograd_) gemm_.Run(data_, step);
  }

  std::string_view name() const override {
    if (narrow_groups_) return "NarrowGroupsConv";
    return took_winograd_ ? winograd_.name() : format().conv_name;
  }

 private:
  Window window_;
  bool direct_;
  std::optional<NarrowGroups> narrow_groups_;
  Winograd winograd_;
  bool tries_winograd_ = false;
  bool took_winograd_ = false;  // In the last run.
};

class PanelPacker final : public Kernel {
  using Step = contract::PackPanels;

 public:
  size_t Prepare(const StepShapes& shapes) override {
    x_ = shapes[Step::kX];
    return 0;
  }

  void Run(const StepData& data) override {
    if (x_.ElementCount() == 0) return;
    const int64_t depth = x_.dims[1];
    const int64_t panels = PanelCount(x_.dims[2]);
    const Rows to = {data.output<float>(Step::kY), depth * kPanelWidth};
    data.pool.ParallelFor(x_.dims[0] * panels, [&](int64_t task, int /*worker*/) {
      const int64_t column = task % panels * kPanelWidth;
      PackPanels(MatrixOf(x_, data.input<std::byte>(Step::kX), task / panels).At(0, column), depth,
                 std::min(kPanelWidth, x_.dims[2] - column), to.At(task, 0));
    });
  }

  std::string_view name() const override { return "PackPanels"; }

 private:
  Operand x_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::MatMul& op) {
  return std::make_unique<MatMul>(ReadEpilogue(op.epilogue()), op.transposed());
}

// A product is quantised if its epilogue dequantises.
template <>
std::unique_ptr<Kernel> MakeKernel(const fb::QuantizedMatMul& op) {
  return std::make_unique<MatMul>(ReadEpilogue(*op.requantization()), /*transposed=*/false);
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Conv& op) {
  return std::make_unique<Conv>(ReadWindow(op.window()), ReadEpilogue(op.epilogue()), op.direct());
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::QuantizedConv& op) {
  const Window window = ReadWindow(op.window());
  const Epilogue epilogue = ReadEpilogue(*op.requantization());
  if (op.depthwise()) return MakeQuantizedDepthwiseConv(window, epilogue);
  return std::make_unique<Conv>(window, epilogue, /*direct=*/false);
}

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::PackPanels& /*op*/) {
  return std::make_unique<PanelPacker>();
}

}  // namespace rt2
