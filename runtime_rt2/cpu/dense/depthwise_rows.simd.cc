// A tile is one vector of channels for some neighbours in a row of the output. Taps that fall on
// the padding are left out, so the input is read where it lies.
#include "runtime_rt2/cpu/dense/depthwise_rows.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>

#include "runtime_rt2/cpu/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// Calls body(i) for each constant i. GCC unrolls nested loops too late to keep the arrays that they
// index in registers.
template <int kCount, int kFirst = 0, class Body>
HWY_INLINE void Unrolled(const Body& body) {
  if constexpr (kFirst < kCount) {
    body(std::integral_constant<int, kFirst>());
    Unrolled<kCount, kFirst + 1>(body);
  }
}

// What the tiles of one output row share.
struct OutputRow {
  Range taps;    // The rows of the filter that fall inside the image,
  int64_t line;  // and the line of the ring under the first.
  Rows y;
  ConstAnyRows addend;
};

// Calls add(line, weights) for those rows of the filter, each of which has so many rows of panels.
template <bool kVolume, class Add>
HWY_INLINE void ForEachFilterRow(const DepthwiseRows& job, const OutputRow& row, int64_t channel,
                                 int64_t panel_rows, const Add& add) {
  const auto lane = static_cast<uint64_t>(channel);
  for (int64_t plane = 0; plane < (kVolume ? job.planes : 1); ++plane) {
    const float* weights = job.filter.data + lane / kPanelWidth * job.filter.stride +
                           lane % kPanelWidth +
                           (plane * job.height.kernel + row.taps.begin) * panel_rows * kPanelWidth;
    const float* x = job.x.data + plane * job.plane_stride + channel;
    int64_t line = row.line;
    for (int64_t left = row.taps.size(); left > 0; --left) {
      add(x + line * job.line_stride, weights);
      weights += panel_rows * kPanelWidth;
      line += job.height.dilation;
      if (line >= job.ring.lines) line -= job.ring.lines;
    }
  }
}

// What each lane of a vector reads: its own channel, those of its group, or all of the vector.
enum class Reach : uint8_t { kOwn, kGroup, kVector };

constexpr float kPadding[kLanes] = {};

// One tap of a tile, whose first pixel reads the column `start`.
template <int kPixels, Reach kReach>
HWY_INLINE void AddTap(const WindowAxis& width, ConstRows x, int64_t start, int64_t count,
                       const float* weights, int64_t group, Floats (&sums)[kPixels]) {
  const float* pixels[kPixels];
  const float* pixel = x.row(start);
  Unrolled<kPixels>([&](auto p) RT2_INLINE_LAMBDA {
    const bool inside =
        static_cast<uint64_t>(start + p * width.stride) < static_cast<uint64_t>(width.inputs);
    if constexpr (kReach == Reach::kOwn) {
      if (inside) AddProduct(sums[p], LoadSome(pixel, count), LoadFloats(weights));
    } else {
      const float* chosen = inside ? pixel : kPadding;
      asm("" : "+r"(chosen));  // Otherwise GCC copies the known zeros to the stack.
      pixels[p] = chosen;
    }
    pixel += width.stride * x.stride;
  });
  if constexpr (kReach == Reach::kGroup) {
    Floats inputs[kPixels];
    Unrolled<kPixels>([&](auto p) RT2_INLINE_LAMBDA { inputs[p] = LoadSome(pixels[p], count); });
    Ints lanes = hn::Iota(kInts, 0) & hn::Set(kInts, static_cast<int32_t>(-group));
    for (int64_t member = 0; member < group; ++member, lanes += hn::Set(kInts, 1)) {
      const Floats weight = LoadFloats(weights + member * kPanelWidth);
      const auto indices = hn::IndicesFromVec(kFloats, lanes);
      Unrolled<kPixels>([&](auto p) RT2_INLINE_LAMBDA {
        AddProduct(sums[p], hn::TableLookupLanes(inputs[p], indices), weight);
      });
    }
  } else if constexpr (kReach == Reach::kVector) {
    RT2_UNROLL
    for (int member = 0; member < kLanes; ++member) {
      const Floats weight = LoadFloats(weights + member * kPanelWidth);
      Unrolled<kPixels>(
          [&](auto p) RT2_INLINE_LAMBDA { AddProduct(sums[p], Splat(pixels[p][member]), weight); });
    }
  }
}

// For any filter, from any channel on, and up to the end of the row.
template <int kPixels, Reach kReach>
HWY_NOINLINE void ConvolveAnyTiles(const DepthwiseRows& job, const OutputRow& row, int64_t first,
                                   int64_t channel) {
  const WindowAxis width = job.width;
  const int64_t group = job.group;
  const int64_t pixel_stride = job.x.stride;
  const int64_t pixels = std::min<int64_t>(kPixels, width.outputs - first);
  const FusedEpilogue fused = {.addend = row.addend, .clamp = job.fused.clamp};
  for (; channel < job.channels; channel += kLanes) {
    const int64_t count = std::min(kLanes, job.channels - channel);
    Floats sums[kPixels];
    const Floats bias = LoadBias<float>(job.fused, channel, count);
    Unrolled<kPixels>([&](auto p) RT2_INLINE_LAMBDA { sums[p] = bias; });
    const auto add = [&](const float* line, const float* weights) RT2_INLINE_LAMBDA {
      for (int64_t tap = 0; tap < width.kernel; ++tap, weights += group * kPanelWidth) {
        const int64_t start = width.InputAt(first, tap);
        if (kReach != Reach::kOwn || count < kLanes || start < 0 ||
            start + (kPixels - 1) * width.stride >= width.inputs) {
          AddTap<kPixels, kReach>(width, {line, pixel_stride}, start, count, weights, group, sums);
          continue;
        }
        const Floats weight = LoadFloats(weights);
        Unrolled<kPixels>([&](auto p) RT2_INLINE_LAMBDA {
          AddProduct(sums[p], LoadFloats(line + (start + p * width.stride) * pixel_stride), weight);
        });
      }
    };
    ForEachFilterRow<true>(job, row, channel, width.kernel * group, add);
    Unrolled<kPixels>([&](auto p) RT2_INLINE_LAMBDA {
      if (p < pixels) StoreVector<float>(fused, sums[p], row.y, first + p, channel, count);
    });
  }
}

template <int kPixels, Reach kReach>
void ConvolveAnyRow(const DepthwiseRows& job, const OutputRow& row) {
  for (int64_t first = 0; first < job.width.outputs; first += kPixels)
    ConvolveAnyTiles<kPixels, kReach>(job, row, first, 0);
}

// With a known width and stride each input is loaded once. At most half of the filter hangs over
// either end of the row, and `inside` are the columns of the tile that do not.
template <int kPixels, int kWidth, int kStride, bool kVolume>
HWY_INLINE void ConvolveTile(const DepthwiseRows& job, const OutputRow& row, int64_t offset,
                             Range inside, int64_t channel, float* y) {
  constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
  const int64_t pixel_stride = job.x.stride;
  Floats sums[kPixels];
  const Floats bias = LoadBias<float>(job.fused, channel);
  Unrolled<kPixels>([&](auto p) RT2_INLINE_LAMBDA { sums[p] = bias; });
  const auto add = [&](const float* x, const float* filter) RT2_INLINE_LAMBDA {
    Floats weights[kWidth];
    Unrolled<kWidth>([&](auto j)
                         RT2_INLINE_LAMBDA { weights[j] = LoadFloats(filter + j * kPanelWidth); });
    x += offset - pixel_stride;
    Unrolled<kColumns>([&](auto column) RT2_INLINE_LAMBDA {
      x += pixel_stride;
      asm("" : "+r"(x));  // Otherwise GCC keeps an offset for each column, on the stack.
      constexpr int kColumn = decltype(column)::value;
      if (kColumn < kWidth / 2 && kColumn < inside.begin) return;
      if (kColumn >= kColumns - kWidth / 2 && kColumn >= inside.end) return;
      const Floats input = LoadFloats(x);
      Unrolled<kPixels>([&](auto p) RT2_INLINE_LAMBDA {
        constexpr int kTap = kColumn - decltype(p)::value * kStride;
        if constexpr (kTap >= 0 && kTap < kWidth) AddProduct(sums[p], input, weights[kTap]);
      });
    });
  };
  ForEachFilterRow<kVolume>(job, row, channel, kWidth, add);
  if (const std::optional<Bounds>& clamp = job.fused.clamp) {
    const Floats low = Splat(clamp->low);
    const Floats high = Splat(clamp->high);
    Unrolled<kPixels>([&](auto p) RT2_INLINE_LAMBDA { sums[p] = Clamped(sums[p], low, high); });
  }
  const int64_t y_stride = row.y.stride;
  Unrolled<kPixels>([&](auto p) RT2_INLINE_LAMBDA {
    asm("" : "+r"(y));
    StoreFloats(sums[p], y);
    y += y_stride;
  });
}

// For a row that is at least one tile long.
template <int kPixels, int kWidth, int kStride, bool kVolume = false>
HWY_NOINLINE void ConvolveRow(const DepthwiseRows& job, const OutputRow& row) {
  constexpr int kColumns = (kPixels - 1) * kStride + kWidth;
  const WindowAxis& width = job.width;
  for (int64_t next = 0; next < width.outputs; next += kPixels) {
    // The last tile overlaps the one before it.
    const int64_t first = std::min(next, width.outputs - kPixels);
    const int64_t start = first * kStride - width.pad;
    const Range inside = {-start, width.inputs - start};
    int64_t channel = 0;
    if (inside.begin <= kWidth / 2 && inside.end >= kColumns - kWidth / 2) {
      const int64_t offset = start * job.x.stride;
      float* y = row.y.row(first);
      for (const int64_t last = job.channels - kLanes; channel <= last; channel += kLanes) {
        ConvolveTile<kPixels, kWidth, kStride, kVolume>(job, row, offset, inside, channel,
                                                        y + channel);
      }
    }
    if (channel < job.channels) ConvolveAnyTiles<kPixels, Reach::kOwn>(job, row, first, channel);
  }
}

// The commonest filter, three wide and of stride 1, stays in registers while its window slides
// along the row. So many of its rows fall inside the image.
template <int kRows>
HWY_NOINLINE void SlideAlongRow(const DepthwiseRows& job, const OutputRow& row) {
  const float* lines[kRows];
  const float* filter[kRows];
  int found = 0;
  ForEachFilterRow<false>(job, row, 0, 3,
                          [&](const float* x, const float* weights) RT2_INLINE_LAMBDA {
                            lines[found] = x;
                            filter[found++] = weights;
                          });
  const int64_t pixel_stride = job.x.stride, y_stride = row.y.stride, inputs = job.width.inputs;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Bounds bounds = job.fused.clamp.value_or(Bounds{-kInfinity, kInfinity});
  const Floats low = Splat(bounds.low), high = Splat(bounds.high);
  for (int64_t channel = 0; channel < job.channels; channel += kLanes) {
    Floats weights[kRows][3];
    Unrolled<3 * kRows>([&](auto i) RT2_INLINE_LAMBDA {
      weights[i / 3][i % 3] = LoadFloats(filter[i / 3] + channel / kPanelWidth * job.filter.stride +
                                         i % 3 * kPanelWidth);
    });
    const Floats bias = LoadBias<float>(job.fused, channel);
    Floats left[kRows], middle[kRows];
    Unrolled<kRows>(
        [&](auto r) RT2_INLINE_LAMBDA { left[r] = middle[r] = LoadFloats(lines[r] + channel); });
    float* y = row.y.data + channel;
    int64_t next = channel + pixel_stride;
    const auto slide = [&](bool has_left, bool has_right) RT2_INLINE_LAMBDA {
      Floats sum = bias;
      Unrolled<kRows>([&](auto r) RT2_INLINE_LAMBDA {
        if (has_left) AddProduct(sum, left[r], weights[r][0]);
        AddProduct(sum, middle[r], weights[r][1]);
        if (!has_right) return;
        left[r] = middle[r];
        middle[r] = LoadFloats(lines[r] + next);
        AddProduct(sum, middle[r], weights[r][2]);
      });
      StoreFloats(Clamped(sum, low, high), y);
      y += y_stride;
      next += pixel_stride;
    };
    slide(false, true);
    for (int64_t inner = inputs - 2; inner > 0; --inner) slide(true, true);
    slide(true, false);
  }
}

// Only AVX-512 has both the registers for that, and few enough units for a sum at a time.
bool CanSlide(const DepthwiseRows& job) {
  return kLanes == kPanelWidth && job.channels % kLanes == 0 && job.width.pad == 1 &&
         job.width.outputs == job.width.inputs;
}

template <int kPixels>
void SlideOrConvolveRow(const DepthwiseRows& job, const OutputRow& row) {
  if (row.taps.size() == 3) return SlideAlongRow<3>(job, row);
  row.taps.size() == 2 ? SlideAlongRow<2>(job, row) : ConvolveRow<kPixels, 3, 1>(job, row);
}

using RowFunction = void (*)(const DepthwiseRows& job, const OutputRow& row);

template <int kPixels>
RowFunction RowFunctionFor(const DepthwiseRows& job) {
  if (job.group == kLanes) return ConvolveAnyRow<kPixels, Reach::kVector>;
  if (job.group > 1) return ConvolveAnyRow<kPixels, Reach::kGroup>;
  const WindowAxis& width = job.width;
  const auto is = [&](int kernel, int stride) {
    return width.kernel == kernel && width.stride == stride && width.dilation == 1 &&
           width.outputs >= kPixels && !job.fused.addend;
  };
  if (job.planes != 1)
    return is(3, 1) ? ConvolveRow<kPixels, 3, 1, true> : ConvolveAnyRow<kPixels, Reach::kOwn>;
  if (is(1, 1)) return ConvolveRow<kPixels, 1, 1>;
  if (is(3, 1)) return CanSlide(job) ? SlideOrConvolveRow<kPixels> : ConvolveRow<kPixels, 3, 1>;
  if (is(3, 2)) return ConvolveRow<kPixels, 3, 2>;
  if (is(5, 1)) return ConvolveRow<kPixels, 5, 1>;
  if (is(5, 2)) return ConvolveRow<kPixels, 5, 2>;
  if (is(7, 1)) return ConvolveRow<kPixels, 7, 1>;
  if (is(7, 2)) return ConvolveRow<kPixels, 7, 2>;
  return ConvolveAnyRow<kPixels, Reach::kOwn>;
}

// Widths tend to be multiples of 7 or of 8.
RowFunction ChooseRowFunction(const DepthwiseRows& job) {
  const WindowAxis& width = job.width;
  if (width.outputs < 7) return RowFunctionFor<4>(job);
  return RoundUp(width.outputs, 7) < RoundUp(width.outputs, 8) ? RowFunctionFor<7>(job)
                                                               : RowFunctionFor<8>(job);
}

void Convolve(const DepthwiseRows& job) {
  const RowFunction convolve_row = ChooseRowFunction(job);
  for (int64_t output = job.rows.begin; output < job.rows.end; ++output) {
    const Range taps = job.width.inputs > 0 ? job.height.TapsInside(output) : Range();
    const int64_t line =
        taps.size() > 0 ? job.ring.LineOf(job.height.InputAt(output, taps.begin)) : 0;
    const int64_t pixel = (output - job.rows.begin) * job.width.outputs;
    convolve_row(job, {taps, line, job.y.At(pixel, 0), job.fused.addend.At(pixel, 0)});
  }
}

}  // namespace

const DepthwiseKernels kDepthwiseKernels = {.convolve = Convolve, .widest_group = kLanes};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
