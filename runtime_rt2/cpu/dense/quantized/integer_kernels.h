// The inner loops of the quantised steps, on the same terms as those of vector_kernels.h.
#pragma once

#include <array>
#include <cstdint>

#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/encodings/int8_panels.h"

namespace rt2 {

using ByteRows = RowsOf<uint8_t>;
using ConstByteRows = RowsOf<const uint8_t>;

// The columns that are completed together: one cache line of 8-bit results.
inline constexpr int64_t kStripWidth = 64;
inline constexpr int64_t kStripPanels = kStripWidth / kPanelWidth;

template <class T>
using PerColumn = std::array<T, kStripWidth>;

// The sums of one strip, panel by panel. There is room for all panels, however few the columns.
struct SumStrip {
  int32_t* data = nullptr;
  int64_t panel_stride = 0;
  int64_t rows = 0;
  int64_t columns = 0;

  int32_t* At(int64_t row, int64_t column) const {
    return data + column / kPanelWidth * panel_stride + row * kPanelWidth + column % kPanelWidth;
  }
};

// sums = start + (x - shift) w, where ByteProductKernels gives the shift. The rows of x can be read
// for all quads of a panel.
struct ByteProduct {
  ConstByteRows x;
  const int8_t* quads = nullptr;
  const OverflowHint* runs = nullptr;
  int64_t depth = 0;
  const int32_t* start = nullptr;
  SumStrip sums;
};

// sums = start + the sum over the taps of x * (w - w_zero). Each operand can be read for a whole
// strip.
struct DepthwiseProduct {
  ConstByteRows x;
  int64_t tap_stride = 0;          // In a row of x.
  const int8_t* filter = nullptr;  // [taps, kStripWidth]
  int64_t taps = 0;
  const int32_t* w_zero = nullptr;
  const int32_t* start = nullptr;
  SumStrip sums;
};

struct ByteProductKernels {
  int32_t dot_shift;
  // The first needs HasByteDots(). The second has no shift.
  void (*multiply_with_dots)(const ByteProduct& product);
  void (*multiply)(const ByteProduct& product);
  void (*depthwise)(const DepthwiseProduct& product);
  // sums -= (the sum of each row of x - shift) * w_zero
  void (*subtract_zeros)(const ByteProduct& product, int32_t shift, const int32_t* w_zero);
};

// These two are explained in format/dense.fbs.
struct Rounding {
  int32_t zero = 0;
  int32_t least = 0;
  int32_t most = UINT8_MAX;
};

struct Residual {
  float own_scale = 0;
  float scale = 0;
  int32_t zero = 0;
  Rounding rounding;
};

// v = sum * scales + bias
struct ColumnScaling {
  PerColumn<float> scales = {};
  PerColumn<float> bias = {};
};

struct ByteDestination {
  ByteRows y;
  Rounding rounding;
  ConstByteRows addend;  // May be absent.
  Residual residual;
};

// Both ends are NaN if an element is.
struct FloatRange {
  float least = 0;
  float greatest = 0;
};

struct ByteRowKernels {
  void (*to_bytes)(const SumStrip& sums, const ColumnScaling& scaling, const ByteDestination& to);
  // The bias of `finish` is ignored.
  void (*to_floats)(const SumStrip& sums, const ColumnScaling& scaling, const Finish& finish,
                    Rows y);
  void (*copy)(ConstByteRows x, int64_t rows, int64_t columns, ByteRows y);
  void (*max_pool)(const PoolBox<uint8_t>& box, uint8_t* y);
  void (*widen_range)(const float* x, int64_t size, FloatRange& range);
  void (*quantize)(const float* x, int64_t size, float scale, const Rounding& rounding, uint8_t* y);
};

RT2_DECLARE_PER_TARGET(ByteProductKernels, kByteProductKernels)
RT2_DECLARE_PER_TARGET(ByteRowKernels, kByteRowKernels)

}  // namespace rt2
