#include "runtime_rt2/cpu/gemm/im2col.h"

#include <algorithm>

#include "runtime_rt2/cpu/gemm/packing.h"

namespace rt2 {
namespace {

// Columns that are contiguous in the input too, as far as it reaches: the channels of one tap or,
// where the taps of a filter row are adjacent in memory, those of all its taps.
struct Segment {
  int64_t tap;  // Along the width.
  int64_t taps;
  int64_t tap_bytes;
  int64_t pixel_stride;  // In bytes.
  Range bytes;           // Within the segment.
  std::byte padding;
};

void CopyAtEdge(const WindowAxis& width, const std::byte* line, const Segment& segment,
                int64_t output, std::byte* to) {
  const Range bytes = segment.bytes;
  std::fill_n(to, bytes.size(), segment.padding);
  const Range inside = width.TapsInside(output);
  const int64_t begin = std::max(bytes.begin, (inside.begin - segment.tap) * segment.tap_bytes);
  const int64_t end = std::min(bytes.end, (inside.end - segment.tap) * segment.tap_bytes);
  if (begin >= end) return;
  std::copy_n(line + (width.InputAt(output, segment.tap) * segment.pixel_stride + begin),
              end - begin, to + (begin - bytes.begin));
}

// `line` is one row of the input, and `to` is for the first of `outputs`.
void CopySegment(const WindowAxis& width, const std::byte* line, const Segment& segment,
                 Range outputs, AnyRows to) {
  const int64_t begin =
      std::clamp(width.OutputsInside(segment.tap).begin, outputs.begin, outputs.end);
  const int64_t end =
      std::clamp(width.OutputsInside(segment.tap + segment.taps - 1).end, begin, outputs.end);
  for (const Range edge : {Range{outputs.begin, begin}, Range{end, outputs.end}}) {
    for (int64_t output = edge.begin; output < edge.end; ++output)
      CopyAtEdge(width, line, segment, output, to.row(output - outputs.begin));
  }
  if (begin == end) return;
  const ConstAnyRows from = {
      line + width.InputAt(begin, segment.tap) * segment.pixel_stride + segment.bytes.begin,
      end - begin > 1 ? width.stride * segment.pixel_stride : 0};
  CopyRows(from, end - begin, segment.bytes.size(), to.At(begin - outputs.begin, 0));
}

// For `count` neighbours in one row of the output.
void GatherRow(const Window& window, const ImageGroup& image, const Pixel& first, int64_t count,
               Range bytes, AnyRows to) {
  const auto& [depth, height, width] = window.axes;
  const bool adjacent = width.dilation == 1 && width.input_stride == image.channels;
  const int64_t taps = adjacent ? width.kernel : 1;
  const int64_t tap_bytes = image.channels * image.element_size;
  const int64_t length = taps * tap_bytes;
  for (int64_t start = bytes.begin / length * length; start < bytes.end; start += length) {
    const Segment segment = {
        .tap = start / tap_bytes % width.kernel,
        .taps = taps,
        .tap_bytes = tap_bytes,
        .pixel_stride = width.input_stride * image.element_size,
        .bytes = {std::max<int64_t>(bytes.begin - start, 0), std::min(bytes.end - start, length)},
        .padding = image.padding};
    const AnyRows target = to.At(0, start + segment.bytes.begin - bytes.begin);
    const int64_t filter_row = start / tap_bytes / width.kernel;
    const int64_t z = depth.InputAt(first.at[0], filter_row / height.kernel);
    const int64_t y = height.InputAt(first.at[1], filter_row % height.kernel);
    if (width.inputs > 0 && depth.Holds(z) && height.Holds(y)) {
      const int64_t line =
          first.image * window.image_stride + z * depth.input_stride + y * height.input_stride;
      CopySegment(width, image.data + line * image.element_size, segment,
                  {first.at[2], first.at[2] + count}, target);
    } else {
      for (int64_t row = 0; row < count; ++row)
        std::fill_n(target.row(row), segment.bytes.size(), image.padding);
    }
  }
}

}  // namespace

void Im2col(const Window& window, const ImageGroup& image, Range pixels, Range columns,
            AnyRows to) {
  const Range bytes = {columns.begin * image.element_size, columns.end * image.element_size};
  for (int64_t index = pixels.begin; index < pixels.end;) {
    const Pixel first = window.OutputPixel(index);
    const int64_t count = std::min(pixels.end - index, window.width().outputs - first.at[2]);
    GatherRow(window, image, first, count, bytes, to.At(index - pixels.begin, 0));
    index += count;
  }
}

}  // namespace rt2
