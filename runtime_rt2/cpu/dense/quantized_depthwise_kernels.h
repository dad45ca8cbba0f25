// The inner loops of quantised depthwise convolution.
//
// A dot instruction adds products within a 32-bit word, so each word must hold neighbouring pixels
// of one channel: four as bytes, or two as int16. An input row is turned into a line of such words
// once, and then serves every row of the filter. A word has its last pixel in the lowest bits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

// How the pixels of a row, and the taps of a filter's row, lie in words.
struct WordLayout {
  WindowAxis width;
  int64_t filter_rows = 0;
  int64_t taps = 0;    // In a word of the filter.
  int64_t groups = 0;  // The words of a row of the filter.
  int64_t cover = 0;   // The pixels from the first of those taps to the last.
  int64_t step = 0;    // In pixels, from one word of a line to the next.
  int64_t words = 0;   // Of a line, for each channel.
  int64_t strip = 0;   // A line is [words, strip], and a filter [filter_rows, groups, strip].
};

// Some whole rows of the output, for one strip of channels.
struct DepthwiseWords {
  const int32_t* const* words = nullptr;  // [rows, filter_rows, groups], for each first output.
  const int32_t* filter = nullptr;
  const int32_t* start = nullptr;  // Of each channel's sums.
  int64_t rows = 0;
  int64_t channels = 0;
  // As in GemmBlock, with a row for each pixel.
  AnyRows c;
  const ScaledOutput* scaled = nullptr;
};

// Some whole rows of the output of an undilated 3x3 filter with no zero point, for one strip of
// channels. The stride along a row is 1 or 2, and the output is bytes with no addend.
struct SmallDepthwise {
  const Window& window;
  const std::byte* image;
  uint8_t padding;
  RowsOf<const int8_t> weights;
  Range rows;
  int64_t channels;
  const ScaledOutput& output;
};

struct DepthwiseWordKernels {
  CpuFeatures features;
  int64_t pixels;  // In a word. Only words of two have room for a zero point of the weights.
  // `weights` has a row for each tap, and `zeros` may be null.
  void (*pack_filter)(const WordLayout& layout, RowsOf<const int8_t> weights, const int8_t* zeros,
                      int64_t channels, int32_t* filter);
  // `x` has a row for each pixel. If it is absent, all are padding.
  void (*pack_line)(const WordLayout& layout, ConstAnyRows x, uint8_t padding, int64_t channels,
                    int32_t* line);
  void (*convolve)(const WordLayout& layout, const DepthwiseWords& block);
  // May be null. It needs no lines, as its words hold columns of pixels and stay in registers.
  void (*convolve_small)(const SmallDepthwise& block) = nullptr;
};

struct QuantizedDepthwiseKernels {
  DepthwiseWordKernels best;
  DepthwiseWordKernels pairs;  // They need no further feature.
};

RT2_DECLARE_PER_TARGET(QuantizedDepthwiseKernels, kQuantizedDepthwiseKernels)

}  // namespace rt2
