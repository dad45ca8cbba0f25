// The inner loop of a float depthwise convolution, built once for each vector target.
#pragma once

#include <cstdint>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/dense/depthwise_tiling.h"
#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

// Some output rows of one image, for some channels. Each operand begins at the first of those.
struct DepthwiseRows {
  WindowAxis height;
  WindowAxis width;
  ConstRows x;  // The pixels of the first line. Lines have no padding.
  int64_t line_stride = 0;
  LineRing ring;
  Panels filter;
  FusedEpilogue fused;  // With no addend.
  int64_t channels = 0;
  Range rows;
  Rows y;  // The pixels of those rows.
};

struct DepthwiseKernels {
  void (*convolve)(const DepthwiseRows& job);
};

RT2_DECLARE_PER_TARGET(DepthwiseKernels, kDepthwiseKernels)

}  // namespace rt2
