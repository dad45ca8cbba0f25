// A tile is one vector of channels for some neighbours in a row of the output. Taps that fall on
// the padding are left out, so the input is read where it lies.
#include "runtime_rt2/cpu/dense/depthwise_rows.h"

#include <algorithm>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// What the tiles of one output row share.
struct OutputRow {
  Range taps;    // The rows of the filter that fall inside the image,
  int64_t line;  // and the line of the ring under the first.
  Rows y;
};

// Calls add(line, weights) for those rows of the filter.
template <class Add>
HWY_INLINE void ForEachFilterRow(const DepthwiseRows& job, const OutputRow& row, int64_t channel,
                                 const Add& add) {
  const auto lane = static_cast<uint64_t>(channel);
  const float* weights = job.filter.data + lane / kPanelWidth * job.filter.stride +
                         lane % kPanelWidth + row.taps.begin * job.width.kernel * kPanelWidth;
  int64_t line = row.line;
  for (int64_t left = row.taps.size(); left > 0; --left) {
    add(job.x.data + line * job.line_stride + channel, weights);
    weights += job.width.kernel * kPanelWidth;
    line += job.height.dilation;
    if (line >= job.ring.lines) line -= job.ring.lines;
  }
}

// For any filter, from any channel on, and up to the end of the row.
template <int kPixels>
HWY_NOINLINE void ConvolveAnyTiles(const DepthwiseRows& job, const OutputRow& row, int64_t first,
                                   int64_t channel) {
  const WindowAxis width = job.width;
  const int64_t pixel_stride = job.x.stride;
  const int64_t pixels = std::min<int64_t>(kPixels, width.outputs - first);
  for (; channel < job.channels; channel += kLanes) {
    const int64_t count = std::min(kLanes, job.channels - channel);
    Floats tile[1][kPixels];
    auto& sums = tile[0];
    RT2_UNROLL
    for (int p = 0; p < kPixels; ++p) sums[p] = LoadBias<float>(job.fused, channel, count);
    ForEachFilterRow(job, row, channel, [&](const float* x, const float* filter) RT2_INLINE_LAMBDA {
      for (int64_t tap = 0; tap < width.kernel; ++tap) {
        const Floats weight = LoadFloats(filter + tap * kPanelWidth);
        const int64_t start = width.InputAt(first, tap);
        if (count == kLanes && start >= 0 && start + (kPixels - 1) * width.stride < width.inputs) {
          RT2_UNROLL
          for (int p = 0; p < kPixels; ++p)
            AddProduct(sums[p], LoadFloats(x + (start + p * width.stride) * pixel_stride), weight);
          continue;
        }
        RT2_UNROLL
        for (int p = 0; p < kPixels; ++p) {
          const int64_t column = start + p * width.stride;
          if (width.Holds(column))
            AddProduct(sums[p], LoadSome(x + column * pixel_stride, count), weight);
        }
      }
    });
    ApplyFused<float>({.clamp = job.fused.clamp}, tile);
    RT2_UNROLL
    for (int p = 0; p < kPixels; ++p) {
      if (p < pixels) StoreSome(sums[p], row.y.row(first + p) + channel, count);
    }
  }
}

// With a known width and stride each input is loaded once. At most half of the filter hangs over
// either end of the row, and `inside` are the columns of the tile that do not.
template <int kPixels, int kWidth, int kStride>
HWY_INLINE void ConvolveTile(const DepthwiseRows& job, const OutputRow& row, int64_t offset,
                             Range inside, int64_t channel, float* y) {
  constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
  const int64_t pixel_stride = job.x.stride;
  Floats tile[1][kPixels];
  auto& sums = tile[0];
  const Floats bias = LoadBias<float>(job.fused, channel);
  RT2_UNROLL
  for (int p = 0; p < kPixels; ++p) sums[p] = bias;
  ForEachFilterRow(job, row, channel, [&](const float* x, const float* filter) RT2_INLINE_LAMBDA {
    Floats weights[kWidth];
    RT2_UNROLL
    for (int j = 0; j < kWidth; ++j) weights[j] = LoadFloats(filter + j * kPanelWidth);
    x += offset;
    RT2_UNROLL
    for (int column = 0; column < kColumns; ++column, x += pixel_stride) {
      asm("" : "+r"(x));  // Otherwise GCC keeps an offset for each column, on the stack.
      if (column < kWidth / 2 && column < inside.begin) continue;
      if (column >= kColumns - kWidth / 2 && column >= inside.end) continue;
      const Floats input = LoadFloats(x);
      RT2_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        const int j = column - p * kStride;
        if (j >= 0 && j < kWidth) AddProduct(sums[p], input, weights[j]);
      }
    }
  });
  ApplyFused<float>({.clamp = job.fused.clamp}, tile);
  const int64_t y_stride = row.y.stride;
  RT2_UNROLL
  for (int p = 0; p < kPixels; ++p, y += y_stride) {
    asm("" : "+r"(y));
    StoreFloats(sums[p], y);
  }
}

// kWidth is 0 for any other filter.
template <int kPixels, int kWidth, int kStride>
HWY_NOINLINE void ConvolveRow(const DepthwiseRows& job, const OutputRow& row) {
  constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
  const WindowAxis& width = job.width;
  for (int64_t next = 0; next < width.outputs; next += kPixels) {
    // The last tile overlaps the one before it.
    const int64_t first = std::max<int64_t>(0, std::min(next, width.outputs - kPixels));
    int64_t channel = 0;
    if constexpr (kWidth > 0) {
      const int64_t start = first * kStride - width.pad;
      const Range inside = {-start, width.inputs - start};
      if (inside.begin <= kWidth / 2 && inside.end >= kColumns - kWidth / 2) {
        const int64_t offset = start * job.x.stride;
        float* y = row.y.row(first);
        for (const int64_t last = job.channels - kLanes; channel <= last; channel += kLanes)
          ConvolveTile<kPixels, kWidth, kStride>(job, row, offset, inside, channel, y + channel);
      }
    }
    if (channel < job.channels) ConvolveAnyTiles<kPixels>(job, row, first, channel);
  }
}

using RowFunction = void (*)(const DepthwiseRows& job, const OutputRow& row);

template <int kPixels>
RowFunction RowFunctionFor(const WindowAxis& width) {
  const auto is = [&](int kernel, int stride) {
    return width.kernel == kernel && width.stride == stride && width.dilation == 1 &&
           width.outputs >= kPixels;
  };
  if (is(3, 1)) return ConvolveRow<kPixels, 3, 1>;
  if (is(3, 2)) return ConvolveRow<kPixels, 3, 2>;
  if (is(5, 1)) return ConvolveRow<kPixels, 5, 1>;
  if (is(5, 2)) return ConvolveRow<kPixels, 5, 2>;
  if (is(7, 1)) return ConvolveRow<kPixels, 7, 1>;
  if (is(7, 2)) return ConvolveRow<kPixels, 7, 2>;
  return ConvolveRow<kPixels, 0, 0>;
}

// Widths tend to be multiples of 7 or of 8.
RowFunction ChooseRowFunction(const WindowAxis& width) {
  if (width.outputs < 7) return RowFunctionFor<4>(width);
  return RoundUp(width.outputs, 7) < RoundUp(width.outputs, 8) ? RowFunctionFor<7>(width)
                                                               : RowFunctionFor<8>(width);
}

void Convolve(const DepthwiseRows& job) {
  const RowFunction convolve_row = ChooseRowFunction(job.width);
  Rows y = job.y;
  for (int64_t output = job.rows.begin; output < job.rows.end; ++output) {
    const Range taps = job.width.inputs > 0 ? job.height.TapsInside(output) : Range();
    const int64_t line =
        taps.size() > 0 ? job.ring.LineOf(job.height.InputAt(output, taps.begin)) : 0;
    convolve_row(job, {taps, line, y});
    y = y.At(job.width.outputs, 0);
  }
}

}  // namespace

const DepthwiseKernels kDepthwiseKernels = {Convolve};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
