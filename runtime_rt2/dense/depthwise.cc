// Depthwise convolution, one panel of channels at a time. The input rows under the filter are kept
// in a ring, with their padding. If the input is a 1x1 expansion of a narrower image, as in
// inverted residual blocks, it is computed straight into the ring and never leaves the L1 cache.
#include <algorithm>
#include <memory>
#include <vector>

#include "runtime_rt2/dense/dense_kernels.h"
#include "runtime_rt2/dense/operands.h"
#include "runtime_rt2/device/thread_pool.h"

namespace rt2 {
namespace {

enum Input : size_t { kImage, kFilter, kBias, kExpansion, kExpansionBias, kInputs };

// A band's input is read once for each panel, so it should stay in the L2 cache.
constexpr int64_t kBandFloats = int64_t{48} << 10;
// Neighbouring bands both fill the rows that they share.
constexpr int64_t kFewestBandRows = 12;

class DepthwiseConv final : public Kernel {
 public:
  DepthwiseConv(const Window& window, const Activation& activation,
                const Activation& expansion_activation)
      : window_(window), activation_(activation), expansion_activation_(expansion_activation) {}

  size_t Prepare(const StepShapes& shapes) override {
    CheckOperands(shapes);
    const WindowAxis& height = window_.height();
    const WindowAxis& width = window_.width();
    tasks_ = 0;
    if (y_.rows == 0 || y_.columns == 0) return 0;
    const int64_t row_floats =
        ScratchSize({height.stride, width.inputs, window_.channels}) + width.outputs * y_.columns;
    bands_ = DivideUp(height.outputs, std::max(kFewestBandRows, kBandFloats / row_floats));
    if (bands_ > 1 || PanelCount(y_.columns) < shapes.threads) {
      bands_ = std::min(RoundUp(bands_, shapes.threads), height.outputs);
    }
    tasks_ = window_.images * bands_ * PanelCount(y_.columns);

    const int64_t reach =
        width.InputAt(width.outputs + kDepthwiseOverrun - 1, width.kernel - 1) + 1;
    line_size_ = ScratchSize({width.pad + std::max(reach, width.inputs), kPanelWidth});
    ring_lines_ = std::min((height.kernel - 1) * height.dilation + 1, height.inputs);
    ScratchPlan scratch;
    lines_ = scratch.Add(ScratchSize({ring_lines_ + 1, line_size_}), shapes.threads);
    results_ = scratch.Add(width.outputs * kPanelWidth, shapes.threads);
    // A cache line apart, since each thread writes its own all the time.
    table_stride_ = RoundUp(std::max(height.kernel, ring_lines_), 8) + 8;
    input_rows_.resize(table_stride_ * shapes.threads);
    held_rows_.resize(table_stride_ * shapes.threads);
    return scratch.bytes();
  }

  void Run(const StepData& data) override {
    if (tasks_ == 0) return;
    const auto grain = static_cast<int64_t>(kTaskWork * tasks_ / flops()) + 1;
    data.pool.ParallelRanges(tasks_, grain, [&](int64_t begin, int64_t end, int worker) {
      // The padding is never written, and the line after the ring stands for the rows outside.
      std::fill_n(lines_.For(data, worker), (ring_lines_ + 1) * line_size_, 0.0F);
      for (int64_t task = begin; task < end; ++task) RunBand(data, task, worker);
    });
  }

  std::string_view name() const override { return expands_ ? "ExpandDepthwise" : "DepthwiseConv"; }

  double flops() const override {
    const double inputs = 1.0 * window_.images * window_.height().inputs * window_.width().inputs;
    return 2.0 * y_.columns *
           (1.0 * y_.rows * window_.taps() + (expands_ ? inputs * window_.channels : 0));
  }

 private:
  void CheckOperands(const StepShapes& shapes) {
    RequireInputs(shapes, kInputs, 2);
    window_.Prepare(shapes);
    const WindowAxis& depth = window_.axes[0];
    Require(depth.kernel == 1 && depth.inputs == 1 && depth.outputs == 1 && depth.pad == 0,
            "an image of depth 1");
    y_ = RequireRows(shapes.outputs[0]);
    const int64_t panels = PanelCount(y_.columns);
    RequireDense(shapes.inputs[kFilter], DataType::kFloat, {panels, window_.taps(), kPanelWidth});
    RequireOptionalVector(shapes.inputs[kBias], y_.columns);
    RequireOptionalVector(shapes.inputs[kExpansionBias], y_.columns);
    expands_ = shapes.inputs[kExpansion].present();
    if (expands_) {
      RequireDense(shapes.inputs[kExpansion], DataType::kFloat,
                   {panels, window_.channels, kPanelWidth});
    } else {
      Require(window_.channels == y_.columns, "as many channels in the output as in the input");
    }
  }

  void FillLine(const StepData& data, int64_t image, int64_t row, Range channels,
                float* line) const {
    const WindowAxis& width = window_.width();
    if (width.inputs == 0) return;
    const ConstRows x = {data.input<float>(kImage) + image * window_.image_stride +
                             row * window_.height().input_stride,
                         width.input_stride};
    const Rows to = {line + width.pad * kPanelWidth, kPanelWidth};
    if (!expands_)
      return RT2_DISPATCH(kRowKernels)
          .copy(x.At(0, channels.begin), width.inputs, channels.size(), to);
    Destination expanded =
        Destination::For(to, data.input<float>(kExpansionBias), expansion_activation_);
    const Panels weights =
        Panels{data.input<float>(kExpansion), window_.channels * kPanelWidth}.At(0, channels.begin);
    RT2_DISPATCH(kProductKernels)
        .multiply({.a = x,
                   .b = weights,
                   .y = to,
                   .rows = width.inputs,
                   .depth = window_.channels,
                   .columns = channels.size(),
                   .finish = expanded.finish.At(0, channels.begin),
                   .upcoming = weights.At(0, kPanelWidth)});
    expanded.Complete(width.inputs, channels.size());
  }

  // Points the worker's `input_rows_` at the lines under one row of the output.
  void SlideTo(const StepData& data, int64_t image, int64_t output, Range channels, int worker) {
    const WindowAxis& height = window_.height();
    for (int64_t tap = 0; tap < height.kernel; ++tap) {
      const int64_t row = height.InputAt(output, tap);
      const int64_t slot = height.Holds(row) ? row % ring_lines_ : ring_lines_;
      float* line = lines_.For(data, worker) + slot * line_size_;
      input_rows_[worker * table_stride_ + tap] = line;
      int64_t& held = held_rows_[worker * table_stride_ + slot];
      if (slot == ring_lines_ || held == row) continue;
      FillLine(data, image, row, channels, line);
      held = row;
    }
  }

  void RunBand(const StepData& data, int64_t task, int worker) {
    const WindowAxis& height = window_.height();
    const WindowAxis& width = window_.width();
    const int64_t panels = PanelCount(y_.columns);
    const int64_t image = task / panels / bands_;
    const Range band = PartOf(height.outputs, bands_, task / panels % bands_);
    const Range channels = PartOf(y_.columns, panels, task % panels, kPanelWidth);
    float bias[kPanelWidth] = {};
    if (const float* all = data.input<float>(kBias))
      std::copy(all + channels.begin, all + channels.end, bias);
    Destination output =
        Destination::For({results_.For(data, worker), kPanelWidth}, bias, activation_);
    // Nothing is left to do for a whole panel that needs no more than a clamp.
    const bool direct = channels.size() == kPanelWidth && output.activation == nullptr;
    DepthwiseRow row = {.input_rows = &input_rows_[worker * table_stride_],
                        .filter = data.input<float>(kFilter) + channels.begin * window_.taps(),
                        .filter_height = height.kernel,
                        .filter_width = width.kernel,
                        .stride = width.stride,
                        .dilation = width.dilation,
                        .width = width.outputs,
                        .finish = output.finish};
    std::fill_n(&held_rows_[worker * table_stride_], ring_lines_, -1);
    for (int64_t index = band.begin; index < band.end; ++index) {
      SlideTo(data, image, index, channels, worker);
      const Rows y = Rows{data.output<float>(0), y_.stride}.At(
          (image * height.outputs + index) * width.outputs, channels.begin);
      row.y = direct ? y : output.y;
      RT2_DISPATCH(kWindowKernels).depthwise(row);
      if (direct) continue;
      output.Complete(width.outputs, kPanelWidth);
      RT2_DISPATCH(kRowKernels).copy(output.y, width.outputs, channels.size(), y);
    }
  }

  Window window_;
  Activation activation_;
  Activation expansion_activation_;
  bool expands_ = false;
  RowLayout y_;
  int64_t bands_ = 0;
  int64_t tasks_ = 0;
  int64_t line_size_ = 0;
  int64_t ring_lines_ = 0;
  ScratchPlan::Part lines_;
  ScratchPlan::Part results_;
  int64_t table_stride_ = 0;
  std::vector<const float*> input_rows_;
  std::vector<int64_t> held_rows_;  // The input row in each line of the ring.
};

}  // namespace

std::unique_ptr<Kernel> MakeDepthwiseConv(const Window& window, const Activation& activation,
                                          const Activation& expansion_activation) {
  return std::make_unique<DepthwiseConv>(window, activation, expansion_activation);
}

}  // namespace rt2
