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

// Along padded lines of single floats, which can be read for whole vectors of outputs.
struct PoolLines {
  ConstRows x;
  int64_t lines = 0;
  int64_t kernel = 0;
  int64_t stride = 0;
  int64_t dilation = 0;
  int64_t outputs = 0;
  const float* divisors = nullptr;  // For each output of an average. Absent for a maximum.
  Rows y;
};

struct PoolKernels {
  void (*max_pool)(const PoolBox<float>& first, const PoolRun& run, float* y);
  void (*average_pool)(const PoolBox<float>& first, const PoolRun& run, float* y);
  void (*pool_lines)(const PoolLines& job);
};

// Both ends are NaN if an element is.
struct FloatRange {
  float least = 0;
  float greatest = 0;
};

struct BytePairs {
  ConstAnyRows x;
  ConstAnyRows other;
  AnyRows y;
  int64_t rows = 0;
  int64_t columns = 0;
};

struct ByteKernels {
  void (*max_pool)(const PoolBox<uint8_t>& first, const PoolRun& run, uint8_t* y);
  void (*widen_range)(const float* x, int64_t size, FloatRange& range);
  void (*map)(const ByteTable& table, ConstAnyRows x, int64_t rows, int64_t columns, AnyRows y);
  // CombineBytes in format/dense.fbs defines these two.
  void (*add)(const Residual& terms, const BytePairs& pairs);
  void (*multiply)(const Residual& terms, const BytePairs& pairs);
  // Sets the sum of each column. None may reach 2^31.
  void (*sum_columns)(ConstAnyRows x, int64_t rows, int64_t columns, int32_t* sums);
};

RT2_DECLARE_PER_TARGET(RowKernels, kRowKernels)
RT2_DECLARE_PER_TARGET(PoolKernels, kPoolKernels)
RT2_DECLARE_PER_TARGET(ByteKernels, kByteKernels)

}  // namespace rt2
