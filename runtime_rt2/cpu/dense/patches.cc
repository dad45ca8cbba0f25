#include "runtime_rt2/cpu/dense/patches.h"

#include <algorithm>

#include "runtime_rt2/cpu/dense/quantized/integer_kernels.h"
#include "runtime_rt2/cpu/dense/vector_kernels.h"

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

void CopyRows(ConstRows x, int64_t rows, int64_t columns, Rows y) {
  RT2_DISPATCH(kRowKernels).copy(x, rows, columns, y);
}

void CopyRows(ConstByteRows x, int64_t rows, int64_t columns, ByteRows y) {
  RT2_DISPATCH(kByteRowKernels).copy(x, rows, columns, y);
}

template <class T>
void CopyAtEdge(const WindowAxis& width, const T* line, const Run& run, int64_t output, T* to,
                T padding) {
  std::fill_n(to, run.columns.size(), padding);
  const Range inside = width.TapsInside(output);
  const int64_t begin = std::max(run.columns.begin, (inside.begin - run.tap) * run.channels);
  const int64_t end = std::min(run.columns.end, (inside.end - run.tap) * run.channels);
  if (begin >= end) return;
  std::copy_n(line + (width.InputAt(output, run.tap) * width.input_stride + begin), end - begin,
              to + (begin - run.columns.begin));
}

// `line` is one row of the input, and `to` is for the first of `outputs`.
template <class T>
void CopyRun(const WindowAxis& width, const T* line, const Run& run, Range outputs, RowsOf<T> to,
             T padding) {
  const int64_t begin = std::clamp(width.OutputsInside(run.tap).begin, outputs.begin, outputs.end);
  const int64_t end =
      std::clamp(width.OutputsInside(run.tap + run.taps - 1).end, begin, outputs.end);
  for (const Range edge : {Range{outputs.begin, begin}, Range{end, outputs.end}}) {
    for (int64_t output = edge.begin; output < edge.end; ++output) {
      CopyAtEdge(width, line, run, output, to.row(output - outputs.begin), padding);
    }
  }
  if (begin == end) return;
  const RowsOf<const T> from = {
      line + width.InputAt(begin, run.tap) * width.input_stride + run.columns.begin,
      end - begin > 1 ? width.stride * width.input_stride : 0};
  CopyRows(from, end - begin, run.columns.size(), to.At(begin - outputs.begin, 0));
}

// For `count` neighbours in one row of the output.
template <class T>
void GatherRow(const Window& window, const T* x, int64_t channels, const Pixel& first,
               int64_t count, Range columns, RowsOf<T> to, T padding) {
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
    const RowsOf<T> target = to.At(0, start + run.columns.begin - columns.begin);
    const int64_t filter_row = start / channels / width.kernel;
    const int64_t z = depth.InputAt(first.at[0], filter_row / height.kernel);
    const int64_t y = height.InputAt(first.at[1], filter_row % height.kernel);
    if (width.inputs > 0 && depth.Holds(z) && height.Holds(y)) {
      const T* line =
          x + first.image * window.image_stride + z * depth.input_stride + y * height.input_stride;
      CopyRun(width, line, run, {first.at[2], first.at[2] + count}, target, padding);
    } else {
      for (int64_t row = 0; row < count; ++row)
        std::fill_n(target.row(row), run.columns.size(), padding);
    }
  }
}

}  // namespace

template <class T>
void GatherPatches(const Window& window, const T* x, int64_t channels, Range pixels, Range columns,
                   RowsOf<T> to, T padding) {
  for (int64_t index = pixels.begin; index < pixels.end;) {
    const Pixel first = window.OutputPixel(index);
    const int64_t count = std::min(pixels.end - index, window.width().outputs - first.at[2]);
    GatherRow(window, x, channels, first, count, columns, to.At(index - pixels.begin, 0), padding);
    index += count;
  }
}

template void GatherPatches(const Window&, const float*, int64_t, Range, Range, Rows, float);
template void GatherPatches(const Window&, const uint8_t*, int64_t, Range, Range, ByteRows,
                            uint8_t);

}  // namespace rt2
