// The inner loop of a float depthwise convolution, built once for each vector target.
#pragma once

#include <cstdint>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/dense/depthwise_tiling.h"
#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

// Where x is read as it lies, a strip takes a few neighbouring cache lines of each pixel.
inline constexpr int64_t kDepthwiseStrip = 64;
// With its share of the loads and stores, a tap takes as long as so many multiply-adds of a GEMM.
inline constexpr double kTapWork = 2;

// Some output rows of one image, for some channels. Each operand begins at the first of those.
struct DepthwiseRows {
  WindowAxis height;
  WindowAxis width;
  ConstRows x;  // The pixels of the first line. Lines have no padding.
  int64_t line_stride = 0;
  LineRing ring;
  Panels filter;
  FusedEpilogue fused;
  int64_t channels = 0;
  Range rows;
  Rows y;  // The pixels of those rows.
  // Each channel reads so many neighbours, with a row of the filter for each of them and each tap.
  int64_t group = 1;
  // Of a volume, those that are under the filter.
  int64_t planes = 1;
  int64_t plane_stride = 0;
};

struct DepthwiseKernels {
  void (*convolve)(const DepthwiseRows& job);
  int64_t widest_group;  // Any other divides it.
};

RT2_DECLARE_PER_TARGET(DepthwiseKernels, kDepthwiseKernels)

}  // namespace rt2
