// The inner loops of the dense steps that are not GEMMs, built once for each vector target. They
// run on one thread over data that fits a cache, and neither allocate nor check; blocking, threads
// and padding belong to their callers.
#pragma once

#include <cstdint>

#include "runtime_rt2/contracts/rounding.h"
#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

struct Normalization {
  const float* scale = nullptr;
  const float* shift = nullptr;
  float epsilon = 0;
  bool center = false;
};

struct RowKernels {
  void (*normalize)(const Normalization& how, ConstRows x, int64_t rows, int64_t size, Rows y);
  void (*rotate)(const float* x, const float* cos, const float* sin, int64_t size, float* y);
};

// The cells of one window that lie inside the image.
template <class T>
struct PoolBox {
  const T* first = nullptr;
  int64_t counts[3] = {};
  int64_t steps[3] = {};
  int64_t channels = 0;
  T divisor = 1;
};

// Outputs whose boxes are alike, and lie at equal distances.
struct PoolRun {
  int64_t outputs = 1;
  int64_t x_step = 0;
  int64_t y_step = 0;
};

struct PoolKernels {
  void (*max_pool)(const PoolBox<float>& first, const PoolRun& run, float* y);
  void (*average_pool)(const PoolBox<float>& first, const PoolRun& run, float* y);
};

// c = bias + the sum over the taps of x * (w - w_zero). Each operand can be read for a whole
// kQuantizedStrip.
struct DepthwiseBytes {
  ConstAnyRows x;
  int64_t tap_stride = 0;          // In a row of x.
  const int8_t* filter = nullptr;  // [taps, kQuantizedStrip]
  int64_t taps = 0;
  const int32_t* w_zero = nullptr;
  FusedEpilogue fused;
  AnyRows c;
  int64_t rows = 0;
  int64_t columns = 0;
};

// Both ends are NaN if an element is.
struct FloatRange {
  float least = 0;
  float greatest = 0;
};

struct ByteKernels {
  void (*depthwise)(const DepthwiseBytes& product);
  void (*max_pool)(const PoolBox<uint8_t>& box, uint8_t* y);
  void (*widen_range)(const float* x, int64_t size, FloatRange& range);
  void (*quantize)(const float* x, int64_t size, float scale, const Rounding& rounding, uint8_t* y);
};

RT2_DECLARE_PER_TARGET(RowKernels, kRowKernels)
RT2_DECLARE_PER_TARGET(PoolKernels, kPoolKernels)
RT2_DECLARE_PER_TARGET(ByteKernels, kByteKernels)

}  // namespace rt2
