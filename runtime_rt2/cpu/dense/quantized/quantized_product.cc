// Quantised convolution. A matrix product is one with a single tap, over an image of one row.
#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "runtime_rt2/cpu/dense/patches.h"
#include "runtime_rt2/cpu/dense/quantized/integer_winograd.h"
#include "runtime_rt2/cpu/dense/quantized/quantized_kernels.h"
#include "runtime_rt2/simd/dot_instructions.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

using namespace quantized_input;

constexpr int64_t kLineBytes = 64;
// A block of patches stays in the L2 cache. Its sums for one panel, and its lines under a window of
// quads, stay in L1. Each run costs a branch, which many rows must share.
constexpr int64_t kBlockBytes = 192 << 10;
constexpr int64_t kFewestBlockRows = 56;
constexpr int64_t kMostBlockRows = 130;
// A depthwise convolution reads each byte of a patch only once.
constexpr int64_t kDepthwiseBlockBytes = 16 << 10;

enum class Form : uint8_t { kMatMul, kConv, kDepthwise };

class QuantizedProduct final : public Kernel {
 public:
  QuantizedProduct(Form form, const Window& window, const RequantizationOptions& options)
      : form_(form), window_(window), output_(options) {}

  size_t Prepare(const StepShapes& shapes) override {
    RequireInputs(shapes, kCount, 2);
    Require(shapes.inputs[kX].dtype == DataType::kUint8, "a left factor of uint8");
    output_.Prepare(shapes);
    form_ == Form::kMatMul ? PrepareRows(shapes) : PrepareImage(shapes);
    PrepareWeights(shapes);
    has_w_zero_ = shapes.inputs[kWZero].present();
    ScratchPlan scratch;
    PlanBlocks(shapes.threads, scratch);
    winograd_.reset();
    if (form_ == Form::kConv && groups_ == 1 && !has_w_zero_ && !dots_ &&
        IntegerWinograd::Pays(window_, columns_)) {
      winograd_.emplace(window_, columns_, shapes.threads, scratch);
    }
    return scratch.bytes();
  }

  void Run(const StepData& data) override {
    if (rows() == 0 || columns_ == 0) return;
    output_.Bind(data);
    if (winograd_ && winograd_->Run(output_, data)) return;
    std::ranges::fill(held_blocks_, -1);
    const int64_t tasks = groups_ * row_blocks_ * DivideUp(columns_, kStripWidth);
    const auto run = [&](int64_t task, int worker) { RunTask(data, task, worker); };
    if (parallel_) return data.pool.ParallelFor(tasks, run);
    for (int64_t task = 0; task < tasks; ++task) run(task, 0);
  }

  std::string_view name() const override {
    if (winograd_) return "QuantizedWinogradConv";
    if (form_ == Form::kDepthwise) return "QuantizedDepthwiseConv";
    return form_ == Form::kConv ? "QuantizedConv" : "QuantizedMatMul";
  }
  double flops() const override {
    return 2.0 * rows() * groups_ * depth_ * (form_ == Form::kDepthwise ? 1 : columns_);
  }

 private:
  int64_t rows() const { return output_.layout().rows; }

  void PrepareRows(const StepShapes& shapes) {
    const RowLayout x = RequireRows(shapes.inputs[kX], DataType::kUint8);
    Require(x.rows == rows(), "a left factor with the rows of the product");
    window_.axes.fill({.inputs = 1, .outputs = 1});
    window_.axes.back() = {.inputs = x.rows, .outputs = x.rows, .input_stride = x.stride};
    window_.images = 1;
    window_.channels = x.columns;
  }

  void PrepareImage(const StepShapes& shapes) {
    Operand as_bytes = shapes.outputs[0];
    as_bytes.dtype = DataType::kUint8;
    window_.Prepare({shapes.inputs, {&as_bytes, 1}, shapes.arguments});
  }

  void PrepareWeights(const StepShapes& shapes) {
    const Operand& w = shapes.inputs[kW];
    const int64_t outputs = output_.layout().columns;
    groups_ = form_ == Form::kConv ? RequireGroups(w, window_.channels, outputs) : 1;
    columns_ = outputs / groups_;
    depth_ = window_.taps() * (window_.channels / groups_);
    Require(depth_ > 0, "a quantised product of some depth");
    if (form_ == Form::kDepthwise) {
      Require(outputs == window_.channels, "an output for each channel");
      RequireDense(w, DataType::kInt8, {window_.taps(), outputs});
    } else if (form_ == Form::kConv) {
      RequireEncoded(w, Encoding::kInt8Panels, DataType::kInt8, {groups_, depth_, columns_});
    } else {
      RequireEncoded(w, Encoding::kInt8Panels, DataType::kInt8, {depth_, columns_});
    }
  }

  void PlanBlocks(int threads, ScratchPlan& scratch) {
    // An odd number of cache lines, so that the rows fall into different sets.
    row_stride_ = RoundUp(depth_, kLineBytes) | kLineBytes;
    const int64_t bytes = form_ == Form::kDepthwise ? kDepthwiseBlockBytes : kBlockBytes;
    const int64_t most_rows = std::clamp(bytes / row_stride_, kFewestBlockRows, kMostBlockRows);
    row_blocks_ = std::max<int64_t>(DivideUp(rows(), most_rows), 1);
    // However few the rows, loading a weight takes as long as a few products with it.
    parallel_ = 1.0 * std::max<int64_t>(rows(), 4) * groups_ * depth_ * columns_ >= 4 * kTaskWork;
    const int64_t tasks = groups_ * row_blocks_ * DivideUp(columns_, kStripWidth);
    if (parallel_ && tasks % threads != 0 && 2 * rows() >= threads * kFewestBlockRows)
      row_blocks_ = RoundUp(row_blocks_, threads);

    block_rows_ = DivideUp(rows(), row_blocks_);
    constexpr int64_t kWord = sizeof(float);
    patches_ = scratch.Add(ScratchSize({block_rows_, row_stride_ / kWord}) + kStripWidth / kWord);
    sums_ = scratch.Add(kStripPanels * PanelStride());
    if (form_ == Form::kDepthwise)
      filter_ = scratch.Add(ScratchSize({window_.taps(), kStripWidth / kWord}));
    held_blocks_.resize(threads);
  }

  int64_t PanelStride() const { return (block_rows_ | 1) * kPanelWidth; }

  void RunTask(const StepData& data, int64_t task, int worker) {
    const int64_t strips = DivideUp(columns_, kStripWidth);
    const int64_t block = task / strips;
    const int64_t group = block % groups_;
    const Range pixels = PartOf(rows(), row_blocks_, block / groups_);
    const ByteRows patches = {reinterpret_cast<uint8_t*>(patches_.For(data, worker)), row_stride_};
    if (held_blocks_[worker] != block) {
      held_blocks_[worker] = block;
      const int64_t channels = window_.channels / groups_;
      GatherPatches(window_, GroupOf(data.input<uint8_t>(kX), group, channels), channels, pixels,
                    {0, depth_}, patches, output_.x_zero());
    }
    const int64_t column = task % strips * kStripWidth;
    const SumStrip sums = {reinterpret_cast<int32_t*>(sums_.For(data, worker)), PanelStride(),
                           pixels.size(), std::min(kStripWidth, columns_ - column)};
    const int64_t first = group * columns_ + column;
    const StripTerms terms = output_.TermsOf({first, first + sums.columns}, Shift());
    if (form_ == Form::kDepthwise) {
      MultiplyChannels(data, worker, patches, terms, sums);
    } else {
      Multiply(data, group * PanelCount(columns_) + column / kPanelWidth, patches, terms, sums);
    }
    output_.Complete(sums, terms, pixels.begin);
  }

  int32_t Shift() const {
    return dots_ && form_ != Form::kDepthwise ? RT2_DISPATCH(kByteProductKernels).dot_shift : 0;
  }

  void Multiply(const StepData& data, int64_t panel, ConstByteRows patches, const StripTerms& terms,
                const SumStrip& sums) const {
    const ByteProductKernels& kernels = RT2_DISPATCH(kByteProductKernels);
    const int64_t quad = panel * Int8LineCount(depth_);
    const auto* runs = OverflowHints(data.input<int8_t>(kW), {groups_, depth_, columns_});
    const ByteProduct product = {patches,
                                 data.input<int8_t>(kW) + quad * kInt8LineBytes,
                                 runs + quad,
                                 depth_,
                                 terms.start.data(),
                                 sums};
    (dots_ ? kernels.multiply_with_dots : kernels.multiply)(product);
    if (has_w_zero_) kernels.subtract_zeros(product, Shift(), terms.w_zero.data());
  }

  void MultiplyChannels(const StepData& data, int worker, ConstByteRows patches,
                        const StripTerms& terms, const SumStrip& sums) const {
    float* filter = filter_.For(data, worker);
    RT2_DISPATCH(kByteRowKernels)
        .copy({data.input<uint8_t>(kW) + terms.columns.begin, columns_}, window_.taps(),
              sums.columns, {reinterpret_cast<uint8_t*>(filter), kStripWidth});
    RT2_DISPATCH(kByteProductKernels)
        .depthwise({patches.At(0, terms.columns.begin), columns_,
                    reinterpret_cast<const int8_t*>(filter), window_.taps(), terms.w_zero.data(),
                    terms.start.data(), sums});
  }

  Form form_;
  Window window_;
  Requantization output_;
  bool dots_ = HasByteDots();
  bool has_w_zero_ = false;
  int64_t groups_ = 1;
  int64_t depth_ = 0;    // Of one group's patches.
  int64_t columns_ = 0;  // Of one group.
  bool parallel_ = false;
  int64_t row_blocks_ = 0;
  int64_t block_rows_ = 0;
  int64_t row_stride_ = 0;
  std::vector<int64_t> held_blocks_;  // The one whose patches are in each worker's scratch memory.
  ScratchPlan::Part patches_;
  ScratchPlan::Part sums_;
  ScratchPlan::Part filter_;
  std::optional<IntegerWinograd> winograd_;
};

}  // namespace

std::unique_ptr<Kernel> MakeQuantizedMatMul(const RequantizationOptions& options) {
  return std::make_unique<QuantizedProduct>(Form::kMatMul, Window(), options);
}

std::unique_ptr<Kernel> MakeQuantizedConv(const Window& window, bool depthwise,
                                          const RequantizationOptions& options) {
  return std::make_unique<QuantizedProduct>(depthwise ? Form::kDepthwise : Form::kConv, window,
                                            options);
}

}  // namespace rt2
