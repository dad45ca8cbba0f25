#include "runtime_rt2/dense/patches.h"

#include <algorithm>

#include "runtime_rt2/dense/vector_kernels.h"

namespace rt2 {
namespace {

// Columns that are contiguous in the input too, as far as it reaches: the channels of one tap or,
// where the taps of a filter row are adjacent in memory, those of all its taps.
struct Run {
  int64_t tap;  // Along the width.
  int64_t taps;
  int64_t channels;
  Range columns;  // Within the run.
};

void Clear(Range rows, int64_t columns, Rows to) {
  for (int64_t row = rows.begin; row < rows.end; ++row) std::fill_n(to.row(row), columns, 0.0F);
}

void CopyAtEdge(const WindowAxis& width, const float* line, const Run& run, int64_t output,
                float* to) {
  std::fill_n(to, run.columns.size(), 0.0F);
  const Range inside = width.TapsInside(output);
  const int64_t begin = std::max(run.columns.begin, (inside.begin - run.tap) * run.channels);
  const int64_t end = std::min(run.columns.end, (inside.end - run.tap) * run.channels);
  if (begin >= end) return;
  std::copy_n(line + (width.InputAt(output, run.tap) * width.input_stride + begin), end - begin,
              to + (begin - run.columns.begin));
}

// `line` is one row of the input, and `to` is for the first of `outputs`.
void CopyRun(const WindowAxis& width, const float* line, const Run& run, Range outputs, Rows to) {
  const int64_t begin = std::clamp(width.OutputsInside(run.tap).begin, outputs.begin, outputs.end);
  const int64_t end =
      std::clamp(width.OutputsInside(run.tap + run.taps - 1).end, begin, outputs.end);
  for (const Range edge : {Range{outputs.begin, begin}, Range{end, outputs.end}}) {
    for (int64_t output = edge.begin; output < edge.end; ++output) {
      CopyAtEdge(width, line, run, output, to.row(output - outputs.begin));
    }
  }
  if (begin == end) return;
  const ConstRows from = {
      line + width.InputAt(begin, run.tap) * width.input_stride + run.columns.begin,
      end - begin > 1 ? width.stride * width.input_stride : 0};
  RT2_DISPATCH(kRowKernels)
      .copy(from, end - begin, run.columns.size(), to.At(begin - outputs.begin, 0));
}

// For `count` neighbours in one row of the output.
void GatherRow(const Window& window, const float* x, int64_t channels, const Pixel& first,
               int64_t count, Range columns, Rows to) {
  const auto& [depth, height, width] = window.axes;
  const bool adjacent = width.dilation == 1 && width.input_stride == channels;
  const int64_t taps = adjacent ? width.kernel : 1;
  const int64_t length = taps * channels;
  for (int64_t start = columns.begin / length * length; start < columns.end; start += length) {
    const Run run = {
        start / channels % width.kernel,
        taps,
        channels,
        {std::max<int64_t>(columns.begin - start, 0), std::min(columns.end - start, length)}};
    const Rows target = to.At(0, start + run.columns.begin - columns.begin);
    const int64_t filter_row = start / channels / width.kernel;
    const int64_t z = depth.InputAt(first.at[0], filter_row / height.kernel);
    const int64_t y = height.InputAt(first.at[1], filter_row % height.kernel);
    if (depth.Holds(z) && height.Holds(y)) {
      const float* line =
          x + first.image * window.image_stride + z * depth.input_stride + y * height.input_stride;
      CopyRun(width, line, run, {first.at[2], first.at[2] + count}, target);
    } else {
      Clear({0, count}, run.columns.size(), target);
    }
  }
}

}  // namespace

void GatherPatches(const Window& window, const float* x, int64_t channels, Range pixels,
                   Range columns, Rows to) {
  for (int64_t index = pixels.begin; index < pixels.end;) {
    const Pixel first = window.OutputPixel(index);
    const int64_t count = std::min(pixels.end - index, window.width().outputs - first.at[2]);
    GatherRow(window, x, channels, first, count, columns, to.At(index - pixels.begin, 0));
    index += count;
  }
}

}  // namespace rt2
