#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/cpu/gemm/gemm.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

// With few output pixels, as in global pooling, threads share out blocks of this many channels.
constexpr int64_t kChannelBlock = 32;
// Reading a cell from a cache takes as long as this many multiply-adds.
constexpr double kCellWork = 4;
// Between two looks for an interruption.
constexpr int64_t kLongestRun = 64;
// So many stay in the L1 cache between the two passes over a plane.
constexpr int64_t kLineFloats = 4096;
constexpr int64_t kWidestLineWindow = 64;

void PoolCells(const PoolBox<double>& box, bool average, double* y) {
  std::fill_n(y, box.channels, average ? 0 : -std::numeric_limits<double>::infinity());
  const auto& [planes, rows, columns] = box.counts;
  for (int64_t cell = 0; cell < planes * rows * columns; ++cell) {
    const double* x = box.first + cell / columns / rows * box.steps[0] +
                      cell / columns % rows * box.steps[1] + cell % columns * box.steps[2];
    for (int64_t c = 0; c < box.channels; ++c) {
      if (average) {
        y[c] += x[c];
      } else if (x[c] > y[c] || std::isnan(x[c])) {
        y[c] = x[c];
      }
    }
  }
  for (int64_t c = 0; average && c < box.channels; ++c) y[c] /= box.divisor;
}

void PoolBoxes(PoolBox<double> box, const PoolRun& run, bool average, double* y) {
  for (int64_t left = run.outputs; left > 0; --left, y += run.y_step) {
    PoolCells(box, average, y);
    if (left > 1) box.first += run.x_step;
  }
}

void PoolBoxes(const PoolBox<float>& box, const PoolRun& run, bool average, float* y) {
  const PoolKernels& kernels = RT2_DISPATCH(kPoolKernels);
  (average ? kernels.average_pool : kernels.max_pool)(box, run, y);
}

void PoolBoxes(const PoolBox<uint8_t>& box, const PoolRun& run, bool /*average*/, uint8_t* y) {
  RT2_DISPATCH(kByteKernels).max_pool(box, run, y);
}

class Pool final : public Kernel {
  using Step = contract::Pool;

 public:
  Pool(const Window& window, bool average) : given_(window), average_(average) {}

  size_t Prepare(const StepShapes& shapes) override {
    window_ = given_;
    window_.Prepare(shapes);
    dtype_ = shapes[Step::kX].dtype;
    y_ = RowLayoutOf(shapes[Step::kY]);
    for (size_t i = 0; i < counted_.size(); ++i) {
      const int64_t before = shapes[Step::kCountedPads][i];
      const int64_t after = shapes[Step::kCountedPads][counted_.size() + i];
      counted_[i] = {-before, window_.axes[i].inputs + after};
    }
    TakePlanes();
    const WindowAxis& width = window_.width();
    unclipped_ = {width.OutputsInside(0).begin, width.OutputsInside(width.kernel - 1).end};
    channel_blocks_ =
        y_.rows < shapes.threads && !planes_ ? DivideUp(y_.columns, kChannelBlock) : 1;
    return planes_ ? ScratchSize({planes_->lines, planes_->length, sizeof(float)}) : 0;
  }

  void Run(const StepData& data) override {
    if (y_.rows == 0 || y_.columns == 0) return;
    const double cells = window_.taps() + (planes_ ? planes_->along.kernel : 0);
    const double work = kCellWork * cells * y_.columns / channel_blocks_;
    data.pool.ParallelRanges(y_.rows * channel_blocks_, static_cast<int64_t>(kTaskWork / work) + 1,
                             [&](int64_t begin, int64_t end, int worker) {
                               if (planes_) return RunOnPlanes(data, {begin, end}, worker);
                               if (dtype_ == DataType::kUint8)
                                 return RunTasks<uint8_t>(data, {begin, end});
                               dtype_ == DataType::kFloat ? RunTasks<float>(data, {begin, end})
                                                          : RunTasks<double>(data, {begin, end});
                             });
  }

  std::string_view name() const override { return average_ ? "AveragePool" : "MaxPool"; }

 private:
  // Images of one channel would fill one lane. They are pooled down their columns first, which take
  // the place of channels, into padded lines. Then those are pooled along their length.
  struct Planes {
    WindowAxis along;
    int64_t length;  // Of a line.
    int64_t lines;
    std::vector<float> divisors;
  };

  void TakePlanes() {
    planes_.reset();
    const WindowAxis along = window_.width();
    if (dtype_ != DataType::kFloat || y_.columns != 1 || y_.stride != 1 || y_.rows == 0 ||
        along.input_stride != 1 ||
        std::max({along.kernel, along.stride, along.dilation}) > kWidestLineWindow)
      return;
    const int64_t whole_vectors = RoundUp(along.outputs, kPanelWidth);
    const int64_t length =
        RoundUp(along.pad + std::max(along.inputs, along.InputAt(whole_vectors, along.kernel - 1)),
                kPanelWidth);
    planes_ = Planes{along, length, std::clamp<int64_t>(kLineFloats / length, 1, kLongestRun)};
    for (int64_t output = 0; average_ && output < whole_vectors; ++output)
      planes_->divisors.push_back(static_cast<float>(along.TapsOn(counted_[2], output).size()));
    window_.axes = {WindowAxis{.inputs = 1, .outputs = 1}, window_.axes[0], window_.axes[1]};
    counted_ = {Range{0, 1}, counted_[0], counted_[1]};
    y_ = {.rows = y_.rows / along.outputs, .columns = along.inputs, .stride = length};
  }

  void RunOnPlanes(const StepData& data, Range rows, int worker) const {
    const WindowAxis& along = planes_->along;
    const Rows lines = {reinterpret_cast<float*>(data.ScratchOf(worker)), planes_->length};
    std::fill_n(lines.data, std::min(rows.size(), planes_->lines) * lines.stride,
                average_ ? 0 : -std::numeric_limits<float>::infinity());
    for (int64_t row = rows.begin; row < rows.end; row += planes_->lines) {
      const Range some = {row, std::min(rows.end, row + planes_->lines)};
      RunTasks(data, some, lines.data + along.pad, row);
      RT2_DISPATCH(kPoolKernels)
          .pool_lines({.x = lines,
                       .lines = some.size(),
                       .kernel = along.kernel,
                       .stride = along.stride,
                       .dilation = along.dilation,
                       .outputs = along.outputs,
                       .divisors = average_ ? planes_->divisors.data() : nullptr,
                       .y = Rows{data.output<float>(Step::kY), along.outputs}.At(row, 0)});
    }
  }

  template <class T>
  void RunTasks(const StepData& data, Range tasks) const {
    RunTasks(data, tasks, data.output<T>(Step::kY), 0);
  }

  // `y` is for the output pixel of that number.
  template <class T>
  void RunTasks(const StepData& data, Range tasks, T* y, int64_t first) const {
    const WindowAxis& width = window_.width();
    for (int64_t task = tasks.begin, turn = 0; task < tasks.end; ++turn) {
      if (turn % 16 == 0) ThrowIfInterrupted();  // Most turns take only nanoseconds.
      const int64_t index = task / channel_blocks_;
      const Range channels =
          PartOf(y_.columns, channel_blocks_, task % channel_blocks_, kChannelBlock);
      const Pixel pixel = window_.OutputPixel(index);
      PoolBox<T> box = BoxOf(pixel, data.input<T>(Step::kX), channels.begin);
      box.channels = channels.size();
      PoolRun run = {.y_step = y_.stride};
      if (channel_blocks_ == 1 && box.first != nullptr && pixel.at[2] >= unclipped_.begin &&
          pixel.at[2] + 1 < unclipped_.end) {
        run.outputs = std::min({unclipped_.end - pixel.at[2], tasks.end - task, kLongestRun});
        run.x_step = width.stride * width.input_stride;
      }
      PoolBoxes(box, run, average_, y + (index - first) * y_.stride + channels.begin);
      task += run.outputs;
    }
  }

  template <class T>
  PoolBox<T> BoxOf(const Pixel& pixel, const T* x, int64_t channel) const {
    PoolBox<T> box = {};
    int64_t offset = pixel.image * window_.image_stride + channel;
    for (size_t i = 0; i < window_.axes.size(); ++i) {
      const WindowAxis& axis = window_.axes[i];
      const Range taps = axis.TapsInside(pixel.at[i]);
      box.counts[i] = taps.size();
      if (taps.size() > 0) offset += axis.InputAt(pixel.at[i], taps.begin) * axis.input_stride;
      if (taps.size() > 1) box.steps[i] = axis.dilation * axis.input_stride;
      if (average_) box.divisor *= static_cast<T>(axis.TapsOn(counted_[i], pixel.at[i]).size());
    }
    if (x != nullptr) {
      box.first = x + offset;
    } else {
      box.counts[0] = 0;  // An empty image has no address to step from.
    }
    return box;
  }

  Window given_;
  bool average_;
  Window window_;
  DataType dtype_ = DataType::kUndefined;
  RowLayout y_;
  std::array<Range, 3> counted_;  // The cells of each axis that an average divides by.
  Range unclipped_;               // The outputs of a row whose windows reach no padding along it.
  int64_t channel_blocks_ = 0;
  std::optional<Planes> planes_;  // If so, the members above describe the first pass.
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Pool& op) {
  return std::make_unique<Pool>(ReadWindow(op.window()), op.average());
}

}  // namespace rt2
