// Depthwise convolution of floats, with the 1x1 expansion that comes before it in an inverted
// residual block. depthwise_tiling.h says how the work is cut.
#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "runtime_rt2/contracts/activation.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/dense/depthwise_rows.h"
#include "runtime_rt2/cpu/dense/depthwise_tiling.h"
#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/cpu/gemm/problem.h"
#include "runtime_rt2/cpu/gemm/scratch_plan.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/encodings/int16_blocks.h"

namespace rt2 {
namespace {

using Step = contract::DepthwiseConv;
using Task = DepthwiseTiling::Task;
using Pass = DepthwiseTiling::Pass;

// Fetching and storing an element takes as long as so many multiply-adds.
constexpr double kOutputWork = 8;

// Some rows of an image. Each pixel is a row of `pixels`.
struct ImageRows {
  ConstAnyRows pixels;
  int64_t row_stride = 0;  // In bytes.

  ConstAnyRows Row(int64_t row) const { return pixels.At(0, row * row_stride); }
  bool AreJoined(int64_t width) const { return row_stride == width * pixels.stride; }
};

ImageRows InputOf(const Window& window, const StepData& data, int64_t image, int64_t row) {
  const int64_t row_stride = window.height().input_stride;
  const ConstRows x = {data.input<float>(Step::kX), window.width().input_stride};
  return {x.At(0, image * window.image_stride + row * row_stride),
          row_stride * int64_t{sizeof(float)}};
}

// Fills the ring with a product, by the micro-kernel that its weights' encoding asks for.
class Expansion {
 public:
  // What the passes of a task share.
  struct Strip {
    ImageRows x;  // From the task's first input row on.
    GemmBlock block;
    Epilogue epilogue;  // Its y is the ring.
  };

  Expansion(const Window& window, const Operand& weights, const Activation& activation)
      : window_(window),
        weights_(weights),
        channels_(weights.dims.back()),
        kernel_(SelectMicroKernel(DataType::kFloat, weights.encoding, pixels())),
        activation_(activation) {}

  const MicroKernel& kernel() const { return kernel_; }
  double multiply_adds() const { return 1.0 * window_.images * pixels() * depth() * channels_; }

  void PlanScratch(const DepthwiseTiling& tiling, int threads, ScratchPlan& scratch) {
    ring_ = scratch.Add<float>(ScratchSize({tiling.ring_lines(), width(), tiling.strip()}));
    bias_ = scratch.Add<float>(tiling.strip());
    if (weights_.NeedsSpace(kernel_))
      widened_ = scratch.Add<std::byte>(ScratchSize({depth(), tiling.strip(), sizeof(float)}));
    if (kernel_.convert_activations == nullptr) return;
    converted_stride_ =
        kernel_.rounds() ? RoundedBytes(depth()) : RoundUp(depth() * sizeof(float), kCacheLine);
    converted_ =
        scratch.Add<std::byte>(ScratchSize({tiling.band_input_rows(), width(), converted_stride_}));
    held_.resize(threads);
  }

  // `run` differs from one run of the step to the next.
  Strip Begin(const StepData& data, const Task& task, uint64_t run) {
    std::byte* scratch = data.ScratchOf(task.worker);
    const Range channels = task.channels;
    // The ring has whole panels, which the micro-kernel writes at full speed.
    const int64_t columns = RoundUp(channels.size(), kPanelWidth);
    float* bias = bias_.In(scratch);
    std::fill_n(bias, columns, 0.0F);
    if (const float* all = data.input<float>(Step::kExpansionBias))
      std::copy(all + channels.begin, all + channels.end, bias);
    Strip strip = {
        Activations(data, task, run),
        {.depth = depth(), .columns = columns},
        {.y = Rows{ring_.In(scratch), columns}, .bias = bias, .activation = activation_}};
    const auto* weights = data.input<std::byte>(Step::kExpansion);
    if (weights == nullptr) return strip;
    weights_.Fetch(kernel_, weights, 0, 0, channels.begin, widened_.In(scratch), strip.block);
    if (channels.end < channels_)
      strip.block.upcoming = weights_.PanelsAt(weights, 0, 0, channels.end);
    return strip;
  }

  void Fill(const DepthwiseTiling& tiling, const Task& task, const Pass& pass, Strip& strip) const {
    GemmBlock& block = strip.block;
    const EpilogueStrip epilogue(strip.epilogue, {0, block.columns});
    block.fused = epilogue.Fused(0);
    tiling.FillRing(task, pass, strip.x.AreJoined(width()), [&](Range rows, int64_t line) {
      const Range pixels = {line * width(), (line + rows.size()) * width()};
      block.a = strip.x.Row(rows.begin - task.input_rows.begin);
      block.c = epilogue.Output(pixels.begin);
      block.rows = pixels.size();
      kernel_.multiply(block);
      epilogue.Finish(block.c, pixels);
    });
  }

 private:
  // The band that a worker converted last. Its next task may use that again.
  struct alignas(kCacheLine) Held {
    std::pair<uint64_t, int64_t> run_and_band = {0, -1};
  };

  int64_t width() const { return window_.width().inputs; }
  int64_t pixels() const { return window_.height().inputs * width(); }
  int64_t depth() const { return window_.channels; }

  ImageRows Activations(const StepData& data, const Task& task, uint64_t run) {
    const ImageRows x = InputOf(window_, data, task.image, task.input_rows.begin);
    if (kernel_.convert_activations == nullptr) return x;
    const AnyRows to = {converted_.For(data, task.worker), converted_stride_};
    const std::pair band = {run, task.band};
    if (std::exchange(held_[task.worker].run_and_band, band) != band) {
      const int64_t rows = task.input_rows.size();
      const int64_t at_once = x.AreJoined(width()) ? rows : 1;
      for (int64_t row = 0; row < rows; row += at_once)
        kernel_.convert_activations(x.Row(row), at_once * width(), depth(),
                                    to.At(row * width(), 0));
    }
    return {to, width() * converted_stride_};
  }

  const Window& window_;
  GemmWeights weights_;
  int64_t channels_;
  const MicroKernel& kernel_;
  Activation activation_;
  int64_t converted_stride_ = 0;
  std::vector<Held> held_;  // By worker.
  ScratchPart<float> ring_;
  ScratchPart<float> bias_;
  ScratchPart<std::byte> widened_;
  ScratchPart<std::byte> converted_;
};

class DepthwiseConv final : public Kernel {
 public:
  DepthwiseConv(const Window& window, const Activation& activation,
                const Activation& expansion_activation)
      : window_(window), activation_(activation), expansion_activation_(expansion_activation) {}

  size_t Prepare(const StepShapes& shapes) override {
    window_.Prepare(shapes);
    y_ = RowLayoutOf(shapes[Step::kY]);
    rounds_output_ = shapes[Step::kY].rounded;
    filter_ = GemmWeights(shapes[Step::kW]);
    expansion_.reset();
    if (shapes[Step::kExpansion].present())
      expansion_.emplace(window_, shapes[Step::kExpansion], expansion_activation_);
    tiling_.Prepare(Problem(), shapes.threads);

    ScratchPlan scratch;
    if (expansion_) expansion_->PlanScratch(tiling_, shapes.threads, scratch);
    if (filter_.widens()) {
      widened_filter_ =
          scratch.Add<std::byte>(ScratchSize({window_.taps(), tiling_.strip(), sizeof(float)}));
    }
    if (rounds_output_) {
      unrounded_ = scratch.Add<float>(
          ScratchSize({tiling_.pass_rows(), window_.width().outputs, tiling_.strip()}));
    }
    return scratch.bytes();
  }

  void Run(const StepData& data) override {
    tiling_.ForEachTask(
        data.pool, [this, data, run = ++runs_](const Task& task) { RunTask(data, task, run); });
  }

  std::string_view name() const override {
    if (!expansion_) return "DepthwiseConv";
    const NumberFormat& format = expansion_->kernel().format;
    if (format.rounds_rows) return "ExpandDepthwise16Bit";
    return format.weights == Encoding::kBfloat16Panels ? "ExpandDepthwiseBfloat16"
                                                       : "ExpandDepthwise";
  }

  double flops() const override {
    return 2 * (taps() + (expansion_ ? expansion_->multiply_adds() : 0));
  }

 private:
  double taps() const { return 1.0 * y_.rows * y_.columns * window_.taps(); }

  DepthwiseProblem Problem() const {
    DepthwiseProblem problem = {.window = window_,
                                .channels = y_.columns,
                                .strip = kDepthwiseStrip,
                                .unit = kPanelWidth,
                                .element_size = sizeof(float),
                                .work = kTapWork * taps() + kOutputWork * y_.rows * y_.columns};
    // No row is read twice, so memory is best read in order.
    if (window_.height().kernel == 1) problem.strip = std::max(y_.columns, kDepthwiseStrip);
    if (expansion_) {
      problem.strip = expansion_->kernel().blocking.tile_columns;
      problem.ring_size = sizeof(float);
      problem.fill_work = window_.channels * expansion_->kernel().format.cost;
      problem.work += expansion_->multiply_adds() * expansion_->kernel().format.cost;
    }
    if (rounds_output_) problem.strip = problem.unit = kBlockDepth;
    return problem;
  }

  void RunTask(const StepData& data, const Task& task, uint64_t run) {
    std::byte* scratch = data.ScratchOf(task.worker);
    const Range channels = task.channels;
    const AnyPanels filter =
        filter_.InFloat32(data.input<std::byte>(Step::kW), {0, {0, window_.taps()}, channels},
                          widened_filter_.In(scratch));
    const Epilogue epilogue = {
        .y = {data.output<std::byte>(Step::kY),
              rounds_output_ ? RoundedBytes(y_.columns) : y_.stride * int64_t{sizeof(float)}},
        .bias = data.input<float>(Step::kBias),
        .activation = activation_,
        .rounded = rounds_output_};
    const EpilogueStrip strip(epilogue, channels);
    DepthwiseRows job = {.height = window_.height(),
                         .width = window_.width(),
                         .ring = task.ring,
                         .filter = {reinterpret_cast<const float*>(filter.data),
                                    filter.stride / int64_t{sizeof(float)}},
                         .fused = strip.Fused(0),
                         .channels = channels.size()};
    std::optional<Expansion::Strip> expanding;
    if (expansion_) {
      job.x = expanding.emplace(expansion_->Begin(data, task, run)).epilogue.y.As<float>();
      job.line_stride = job.width.inputs * job.x.stride;
    } else {
      job.x = InputOf(window_, data, task.image, 0).pixels.As<float>().At(0, channels.begin);
      job.line_stride = job.height.input_stride;
    }
    tiling_.ForEachPass(task, [&](const Pass& pass) {
      job.rows = pass.rows;
      job.y = rounds_output_ ? Rows{unrounded_.In(scratch), channels.size()}
                             : strip.Output(pass.pixels.begin).As<float>();
      if (expanding) expansion_->Fill(tiling_, task, pass, *expanding);
      RT2_DISPATCH(kDepthwiseKernels).convolve(job);
      strip.Finish(job.y, pass.pixels);
      if (const Rows means = {data.output<float>(Step::kRowMeans), y_.columns})
        AverageRows(job, means.At(pass.pixels.begin / job.width.outputs, channels.begin));
    });
  }

  static void AverageRows(const DepthwiseRows& job, Rows means) {
    const int64_t pixels = job.width.outputs;
    const PoolBox<float> row = {
        job.y.data, {1, 1, pixels}, {0, 0, job.y.stride}, job.channels, static_cast<float>(pixels)};
    RT2_DISPATCH(kPoolKernels)
        .average_pool(row, {job.rows.size(), pixels * job.y.stride, means.stride}, means.data);
  }

  Window window_;
  Activation activation_;
  Activation expansion_activation_;
  GemmWeights filter_;
  std::optional<Expansion> expansion_;
  RowLayout y_;
  bool rounds_output_ = false;
  DepthwiseTiling tiling_;
  ScratchPart<std::byte> widened_filter_;
  ScratchPart<float> unrounded_;
  alignas(kCacheLine) uint64_t runs_ = 0;  // Apart from what the workers read.
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::DepthwiseConv& op) {
  return std::make_unique<DepthwiseConv>(ReadWindow(op.window()), ReadActivation(op.activation()),
                                         ReadActivation(op.expansion_activation()));
}

}  // namespace rt2
