// Quantised depthwise convolution. It is no GEMM, since each output reads one channel, but it
// shares the epilogue with them, and its tiling with the depthwise convolution of floats.
#include "runtime_rt2/cpu/dense/quantized_depthwise.h"

#include <algorithm>
#include <memory>
#include <numeric>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/dense/depthwise_tiling.h"
#include "runtime_rt2/cpu/dense/quantized_depthwise_kernels.h"
#include "runtime_rt2/cpu/dense/step_epilogue.h"
#include "runtime_rt2/cpu/gemm/scratch_plan.h"

namespace rt2 {
namespace {

// A tap, with its share of the rest, takes as long as so many multiply-adds of a float32 GEMM.
constexpr double kTapWork = 1;

// A word has four bytes, but x and y pass through the L1 cache too.
constexpr int64_t kRingSize = 6;

// Of the rows at the ends of a band, so many bytes are prefetched.
constexpr int64_t kPrefetchedBytes = 12 * 1024;

const DepthwiseWordKernels& ChooseKernels(bool has_w_zero) {
  const QuantizedDepthwiseKernels& all = RT2_DISPATCH(kQuantizedDepthwiseKernels);
  return !has_w_zero && CpuAllows(all.best.features) ? all.best : all.pairs;
}

// All but its strip.
WordLayout LayoutOf(const Window& window, int64_t word_pixels) {
  const WindowAxis& width = window.width();
  WordLayout layout = {.width = width, .filter_rows = window.height().kernel};
  layout.taps = std::min((word_pixels - 1) / width.dilation + 1, width.kernel);
  layout.groups = DivideUp(width.kernel, layout.taps);
  layout.cover = (layout.taps - 1) * width.dilation + 1;
  const int64_t last_group = (layout.groups - 1) * layout.taps * width.dilation;
  layout.step = std::gcd(width.stride, layout.groups > 1 ? layout.taps * width.dilation : 0);
  layout.words =
      (std::max<int64_t>(width.outputs - 1, 0) * width.stride + last_group) / layout.step + 1;
  return layout;
}

class QuantizedDepthwiseConv final : public Kernel {
  using Step = contract::QuantizedConv;

 public:
  QuantizedDepthwiseConv(const Window& window, const Epilogue& epilogue)
      : window_(window), epilogue_(epilogue) {}

  size_t Prepare(const StepShapes& shapes) override {
    window_.Prepare(shapes);
    PrepareEpilogue(shapes, epilogue_);
    kernels_ = &ChooseKernels(shapes[Step::kWZero].present());
    layout_ = LayoutOf(window_, kernels_->pixels);
    small_ = IsSmall(shapes);
    tiling_.Prepare({.window = window_,
                     .channels = window_.channels,
                     .strip = kQuantizedStrip,
                     .unit = small_ ? kQuantizedStrip : kPanelWidth,
                     .element_size = 1,
                     .ring_size = small_ ? 0 : DivideUp(kRingSize, layout_.step),
                     .work = kTapWork * flops() / 2},
                    shapes.threads);
    if (small_) return 0;
    layout_.strip = tiling_.strip();
    line_size_ = ScratchSize({layout_.words, layout_.strip});
    ScratchPlan scratch;
    ring_ = scratch.Add<int32_t>(ScratchSize({tiling_.ring_lines(), line_size_}));
    padding_ = scratch.Add<int32_t>(line_size_);
    filter_ =
        scratch.Add<int32_t>(ScratchSize({layout_.filter_rows, layout_.groups, layout_.strip}));
    words_ = scratch.Add<const int32_t*>(
        ScratchSize({tiling_.pass_rows(), layout_.filter_rows, layout_.groups}));
    accumulators_ = scratch.Add<int32_t>(
        ScratchSize({tiling_.pass_rows(), window_.width().outputs, layout_.strip}));
    return scratch.bytes();
  }

  void Run(const StepData& data) override {
    BindEpilogue(data, epilogue_);
    tiling_.ForEachTask(data.pool, [&](const DepthwiseTiling::Task& task) {
      if (task.channels.begin == 0 && data.pool.size() > 1) Prefetch(data, task);
      small_ ? ConvolveSmall(data, task) : Convolve(data, task);
    });
  }

  std::string_view name() const override { return "QuantizedDepthwiseConv"; }
  double flops() const override {
    return 2.0 * window_.output_pixels() * window_.taps() * window_.channels;
  }

 private:
  bool IsSmall(const StepShapes& shapes) const {
    const auto three = [](const WindowAxis& axis) {
      return axis.kernel == 3 && axis.dilation == 1;
    };
    return kernels_->convolve_small != nullptr && three(window_.height()) &&
           three(window_.width()) && window_.width().stride <= 2 && window_.width().inputs > 0 &&
           epilogue_.dtype == DataType::kUint8 && !epilogue_.divides() &&
           !shapes[Step::kAddend].present() && !shapes[Step::kWZero].present();
  }

  // A row for each pixel of the image's first line, and for each tap.
  ConstAnyRows ImageOf(const StepData& data, const DepthwiseTiling::Task& task) const {
    return ConstAnyRows(data.input<std::byte>(Step::kX), window_.width().input_stride)
        .At(0, task.image * window_.image_stride + task.channels.begin);
  }
  RowsOf<const int8_t> WeightsOf(const StepData& data, const DepthwiseTiling::Task& task) const {
    return {data.input<int8_t>(Step::kW) + task.channels.begin, window_.channels};
  }

  // Another core may have written the rows at the ends of a band. The kernels would wait for one or
  // two lines at a time, so they are asked for together.
  void Prefetch(const StepData& data, const DepthwiseTiling::Task& task) const {
    const WindowAxis& height = window_.height();
    const ConstAnyRows x = ImageOf(data, task);
    const int64_t pixels = std::min(window_.width().inputs, kPrefetchedBytes / window_.channels);
    const auto ask = [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t pixel = 0; pixel < pixels; ++pixel) {
          for (int64_t byte = 0; byte < window_.channels; byte += kCacheLine)
            __builtin_prefetch(x.row(pixel) + row * height.input_stride + byte, 0, 2);
        }
      }
    };
    const auto [first, end] = task.input_rows;
    const int64_t reach = std::min(height.kernel / 2, end - first);
    if (task.rows.begin > 0) ask({first, first + reach});
    if (task.rows.end < height.outputs) ask({end - reach, end});
  }

  void ConvolveSmall(const StepData& data, const DepthwiseTiling::Task& task) const {
    ThrowIfInterrupted();
    const EpilogueStrip epilogue(epilogue_, task.channels);
    const int64_t line = task.image * window_.height().outputs + task.rows.begin;
    kernels_->convolve_small({.window = window_,
                              .image = ImageOf(data, task).data,
                              .padding = epilogue_.dequantization->x_zero,
                              .weights = WeightsOf(data, task),
                              .rows = task.rows,
                              .channels = task.channels.size(),
                              .output = epilogue.Scaled({}, line * window_.width().outputs)});
  }

  void Convolve(const StepData& data, const DepthwiseTiling::Task& task) const {
    std::byte* scratch = data.ScratchOf(task.worker);
    const Dequantization& dequantization = *epilogue_.dequantization;
    const Range channels = task.channels;
    const RowsOf<int32_t> ring = {ring_.In(scratch), line_size_};
    const ConstAnyRows image = ImageOf(data, task);
    kernels_->pack_filter(
        layout_, WeightsOf(data, task),
        dequantization.w_zero != nullptr ? dequantization.w_zero + channels.begin : nullptr,
        channels.size(), filter_.In(scratch));
    kernels_->pack_line(layout_, {}, dequantization.x_zero, channels.size(), padding_.In(scratch));

    const EpilogueStrip epilogue(epilogue_, channels);
    const AnyRows accumulators = RowsOf<int32_t>{accumulators_.In(scratch), layout_.strip};
    tiling_.ForEachPass(task, [&](const DepthwiseTiling::Pass& pass) {
      tiling_.FillRing(task, pass, /*joined=*/false, [&](Range rows, int64_t line) {
        kernels_->pack_line(layout_, image.At(0, rows.begin * window_.height().input_stride),
                            dequantization.x_zero, channels.size(), ring.row(line));
      });
      ListWords(task, pass.rows, scratch);
      const ScaledOutput output = epilogue.Scaled(accumulators, pass.pixels.begin);
      const bool scales = epilogue.ScalesInRegisters();
      kernels_->convolve(layout_, {.words = words_.In(scratch),
                                   .filter = filter_.In(scratch),
                                   .start = output.scaling->start.data(),
                                   .rows = pass.rows.size(),
                                   .channels = channels.size(),
                                   .c = accumulators,
                                   .scaled = scales ? &output : nullptr});
      scales ? epilogue.FinishScaled(accumulators, pass.pixels)
             : epilogue.Finish(accumulators, pass.pixels);
    });
  }

  void ListWords(const DepthwiseTiling::Task& task, Range rows, std::byte* scratch) const {
    const WindowAxis& height = window_.height();
    const int32_t** words = words_.In(scratch);
    const int64_t group_stride =
        layout_.taps * layout_.width.dilation / layout_.step * layout_.strip;
    for (int64_t output = rows.begin; output < rows.end; ++output) {
      for (int64_t tap = 0; tap < height.kernel; ++tap) {
        const int64_t row = height.InputAt(output, tap);
        const int32_t* line = height.Holds(row) && window_.width().inputs > 0
                                  ? ring_.In(scratch) + task.ring.LineOf(row) * line_size_
                                  : padding_.In(scratch);
        for (int64_t group = 0; group < layout_.groups; ++group)
          *words++ = line + group * group_stride;
      }
    }
  }

  Window window_;
  Epilogue epilogue_;
  const DepthwiseWordKernels* kernels_ = nullptr;
  bool small_ = false;
  WordLayout layout_;
  DepthwiseTiling tiling_;
  int64_t line_size_ = 0;
  ScratchPart<int32_t> ring_;
  ScratchPart<int32_t> padding_;  // A line outside the image.
  ScratchPart<int32_t> filter_;
  ScratchPart<const int32_t*> words_;
  ScratchPart<int32_t> accumulators_;
};

}  // namespace

std::unique_ptr<Kernel> MakeQuantizedDepthwiseConv(const Window& window, const Epilogue& epilogue) {
  return std::make_unique<QuantizedDepthwiseConv>(window, epilogue);
}

}  // namespace rt2
