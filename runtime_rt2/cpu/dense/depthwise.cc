// Depthwise convolution, one panel of channels at a time. The input rows under the filter are kept
// in a ring, with their padding. If the input is a 1x1 expansion of a narrower image, as in
// inverted residual blocks, it is computed as it is needed and never leaves the core's caches.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "runtime_rt2/contracts/activation.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/cpu/gemm/gemm.h"
#include "runtime_rt2/cpu/gemm/packing.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

using Step = contract::DepthwiseConv;

// A band's input is read once for each panel, so it should stay in the L2 cache.
constexpr int64_t kBandFloats = 48 * 1024;
// Neighbouring bands both fill the rows that they share.
constexpr int64_t kFewestBandRows = 12;
// A narrower row is too short for a product of its own, so a whole band is expanded at once.
constexpr int64_t kLeastLineWidth = 64;

// Some output rows of one image, for one panel of channels.
struct Band {
  int64_t image;
  Range rows;
  Range channels;
  int worker;
  std::byte* scratch;
  ConstRows source;  // The pixels of the first row that it reads,
  int64_t first_row;
  int64_t row_stride;
  bool expand;          // and whether they are yet to be expanded.
  const float* filter;  // In float32, as the expansion is.
  AnyPanels expansion;
};

class DepthwiseConv final : public Kernel {
 public:
  DepthwiseConv(const Window& window, const Activation& activation,
                const Activation& expansion_activation)
      : window_(window), activation_(activation), expansion_activation_(expansion_activation) {}

  size_t Prepare(const StepShapes& shapes) override {
    window_.Prepare(shapes);
    y_ = RowLayoutOf(shapes[Step::kY]);
    expands_ = shapes[Step::kExpansion].present();
    filter_ = GemmWeights(shapes[Step::kW]);
    expansion_ = GemmWeights(shapes[Step::kExpansion]);
    tasks_ = 0;
    if (y_.rows == 0 || y_.columns == 0) return 0;
    const int64_t row_floats = ScratchSize({height().stride, width().inputs, window_.channels}) +
                               width().outputs * kPanelWidth;
    bands_ = DivideUp(height().outputs, std::max(kFewestBandRows, kBandFloats / row_floats));
    // Threads that keep to their own rows pass little data to one another.
    if (height().outputs >= kFewestBandRows * shapes.threads ||
        PanelCount(y_.columns) < shapes.threads) {
      bands_ = std::min(RoundUp(bands_, shapes.threads), height().outputs);
    }
    tasks_ = window_.images * bands_ * PanelCount(y_.columns);
    expands_bands_ = expands_ && width().inputs < kLeastLineWidth &&
                     height().input_stride == width().inputs * width().input_stride;
    return PlanScratch(shapes.threads);
  }

  void Run(const StepData& data) override {
    if (tasks_ == 0) return;
    const auto grain = static_cast<int64_t>(kTaskWork * tasks_ / flops()) + 1;
    data.pool.ParallelRanges(tasks_, grain, [&](int64_t begin, int64_t end, int worker) {
      std::fill_n(lines_.For(data, worker), ring_lines_ * line_size_, 0.0F);  // For the padding.
      for (int64_t task = begin; task < end; ++task) Convolve(data, BandFor(data, task, worker));
    });
  }

  std::string_view name() const override { return expands_ ? "ExpandDepthwise" : "DepthwiseConv"; }

  double flops() const override {
    const double pixels = 1.0 * window_.images * height().inputs * width().inputs;
    return 2.0 * y_.columns *
           (1.0 * y_.rows * window_.taps() + (expands_ ? pixels * window_.channels : 0));
  }

 private:
  const WindowAxis& height() const { return window_.height(); }
  const WindowAxis& width() const { return window_.width(); }

  size_t PlanScratch(int threads) {
    const int64_t reach =
        width().InputAt(width().outputs + kDepthwiseOverrun - 1, width().kernel - 1) + 1;
    line_size_ = ScratchSize({width().pad + std::max(reach, width().inputs), kPanelWidth});
    const int64_t span = (height().kernel - 1) * height().dilation + 1;
    ring_lines_ = std::min(span, height().inputs);
    ScratchPlan scratch;
    lines_ = scratch.Add<float>(ScratchSize({ring_lines_, line_size_}));
    results_ = scratch.Add<float>(width().outputs * kPanelWidth);
    const auto widened_panel = [&](const GemmWeights& weights, int64_t depth) {
      return scratch.Add<std::byte>(
          weights.widens() ? ScratchSize({depth, kPanelWidth, sizeof(float)}) : 0);
    };
    widened_filter_ = widened_panel(filter_, window_.taps());
    widened_expansion_ = widened_panel(expansion_, window_.channels);
    if (expands_bands_) {
      const int64_t rows =
          std::min(height().inputs, DivideUp(height().outputs, bands_) * height().stride + span);
      expanded_ = scratch.Add<float>(rows * width().inputs * kPanelWidth);
    }
    // A cache line apart, since each thread writes its own all the time.
    table_stride_ = RoundUp(ring_lines_, 8) + 32;
    input_rows_.resize(table_stride_ * threads);
    held_rows_.resize(table_stride_ * threads);
    return scratch.bytes();
  }

  void Expand(const StepData& data, ConstRows x, int64_t pixels, const Band& band,
              float* to) const {
    const Range channels = band.channels;
    const auto* bias = data.input<float>(Step::kExpansionBias);
    const Epilogue epilogue = {.y = Rows{to, kPanelWidth},
                               .bias = bias == nullptr ? nullptr : bias + channels.begin,
                               .activation = expansion_activation_};
    const EpilogueStrip strip(epilogue, {0, channels.size()});
    expansion_kernel_.multiply(
        {.a = x,
         .b = band.expansion,
         .c = epilogue.y,
         .rows = pixels,
         .depth = window_.channels,
         .columns = channels.size(),
         .fused = strip.Fused(0),
         .upcoming = expansion_.PanelsAt(data.input<std::byte>(Step::kExpansion), 0, 0,
                                         channels.begin + kPanelWidth)});
    strip.Finish(epilogue.y, {0, pixels});
  }

  Band BandFor(const StepData& data, int64_t task, int worker) const {
    const int64_t panels = PanelCount(y_.columns);
    Band band = {.image = task / panels / bands_,
                 .rows = PartOf(height().outputs, bands_, task / panels % bands_),
                 .channels = PartOf(y_.columns, panels, task % panels, kPanelWidth),
                 .worker = worker,
                 .scratch = data.ScratchOf(worker),
                 .row_stride = height().input_stride,
                 .expand = expands_ && !expands_bands_};
    band.first_row = std::clamp<int64_t>(height().InputAt(band.rows.begin, 0), 0, height().inputs);
    band.source = ConstRows{data.input<float>(Step::kX), width().input_stride}.At(
        0, band.image * window_.image_stride + band.first_row * band.row_stride +
               (expands_ ? 0 : band.channels.begin));
    band.filter = reinterpret_cast<const float*>(
        filter_
            .InFloat32(data.input<std::byte>(Step::kW), {0, {0, window_.taps()}, band.channels},
                       widened_filter_.In(band.scratch))
            .data);
    if (expands_) {
      band.expansion = expansion_.InFloat32(data.input<std::byte>(Step::kExpansion),
                                            {0, {0, window_.channels}, band.channels},
                                            widened_expansion_.In(band.scratch));
    }
    if (!expands_bands_) return band;
    const int64_t end_row = std::clamp(height().InputAt(band.rows.end - 1, height().kernel - 1) + 1,
                                       band.first_row, height().inputs);
    float* expanded = expanded_.In(band.scratch);
    Expand(data, band.source, (end_row - band.first_row) * width().inputs, band, expanded);
    band.source = {expanded, kPanelWidth};
    band.row_stride = width().inputs * kPanelWidth;
    return band;
  }

  // The line of the ring that holds an input row.
  const float* LineFor(const StepData& data, const Band& band, int64_t row) {
    const int64_t slot = row % ring_lines_;
    float* line = lines_.In(band.scratch) + slot * line_size_;
    if (std::exchange(held_rows_[band.worker * table_stride_ + slot], row) == row) return line;
    const ConstRows x = band.source.At(0, (row - band.first_row) * band.row_stride);
    float* to = line + width().pad * kPanelWidth;
    if (band.expand) {
      Expand(data, x, width().inputs, band, to);
    } else {
      CopyRows(x, width().inputs, band.channels.size() * sizeof(float), Rows{to, kPanelWidth});
    }
    return line;
  }

  void Convolve(const StepData& data, const Band& band) {
    const Range channels = band.channels;
    float bias[kPanelWidth] = {};
    if (const float* all = data.input<float>(Step::kBias))
      std::copy(all + channels.begin, all + channels.end, bias);
    const Rows staged = {results_.In(band.scratch), kPanelWidth};
    const Epilogue epilogue = {.y = staged, .bias = bias, .activation = activation_};
    const EpilogueStrip strip(epilogue, {0, kPanelWidth});
    const bool direct = channels.size() == kPanelWidth && !EpilogueStrip::NeedsSecondPass(epilogue);
    const float** input_rows = &input_rows_[band.worker * table_stride_];
    DepthwiseRow row = {.input_rows = input_rows,
                        .filter_width = width().kernel,
                        .stride = width().stride,
                        .dilation = width().dilation,
                        .width = width().outputs,
                        .fused = strip.Fused(0)};
    std::fill_n(&held_rows_[band.worker * table_stride_], ring_lines_, -1);
    for (int64_t output = band.rows.begin; output < band.rows.end; ++output) {
      const int64_t index = band.image * height().outputs + output;
      const Rows y =
          Rows{data.output<float>(Step::kY), y_.stride}.At(index * row.width, channels.begin);
      for (int64_t pixel = 0; pixel < row.width; ++pixel) PrefetchToWrite(y.row(pixel));
      const Range taps = height().TapsInside(output);
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        input_rows[tap - taps.begin] = LineFor(data, band, height().InputAt(output, tap));
      }
      row.filter = band.filter + taps.begin * width().kernel * kPanelWidth;
      row.filter_height = taps.size();
      row.y = direct ? y : staged;
      RT2_DISPATCH(kWindowKernels).depthwise(row);
      if (!direct) {
        strip.Finish(staged, {0, row.width});
        CopyRows(staged, row.width, channels.size() * sizeof(float), y);
      }
      if (float* means = data.output<float>(Step::kRowMeans)) {
        const PoolBox<float> box = {row.y.data,
                                    {1, 1, row.width},
                                    {0, 0, row.y.stride},
                                    channels.size(),
                                    static_cast<float>(row.width)};
        RT2_DISPATCH(kWindowKernels).average_pool(box, means + index * y_.columns + channels.begin);
      }
    }
  }

  const MicroKernel& expansion_kernel_ = SelectMicroKernel(DataType::kFloat, Encoding::kPanels);
  Window window_;
  Activation activation_;
  Activation expansion_activation_;
  GemmWeights filter_;
  GemmWeights expansion_;
  bool expands_ = false;
  bool expands_bands_ = false;
  RowLayout y_;
  int64_t bands_ = 0;
  int64_t tasks_ = 0;
  int64_t line_size_ = 0;
  int64_t ring_lines_ = 0;
  ScratchPart<float> lines_;
  ScratchPart<float> results_;
  ScratchPart<float> expanded_;
  ScratchPart<std::byte> widened_filter_;
  ScratchPart<std::byte> widened_expansion_;
  int64_t table_stride_ = 0;
  std::vector<const float*> input_rows_;
  std::vector<int64_t> held_rows_;  // The input row in each line of the ring.
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::DepthwiseConv& op) {
  return std::make_unique<DepthwiseConv>(ReadWindow(op.window()), ReadActivation(op.activation()),
                                         ReadActivation(op.expansion_activation()));
}

}  // namespace rt2
