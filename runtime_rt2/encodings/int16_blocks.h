// The operands of 16-bit products, which multiply integers and scale each block of depth.
//
// A block is kBlockDepth neighbours along the depth. Its codes are so scaled that their Euclidean
// norm keeps to a limit. By Cauchy-Schwarz the sum over a block then fits int32, though partial
// sums may wrap. Each block of activations has a scale of its own. A column of weights has only
// one, and makes up for that with the larger limit.
//
// A rounded row is its blocks, each a float32 scale and then its int16 codes, padded to a pair. An
// activation is code * scale * kCodeRange. A block that holds NaN, or infinity twice, has the scale
// NaN. One infinity gives an infinite scale and the only code that is not 0.
//
// Codes and scales are the same on every CPU.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/encodings/encoding.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

inline constexpr int64_t kBlockDepth = 64;

// The norms before rounding, which adds at most sqrt(kBlockDepth) / 2, and float32 less than 1.
inline constexpr float kActivationNorm = 32760;
inline constexpr float kWeightNorm = 65528;
static_assert((double{kActivationNorm} + 5) * (double{kWeightNorm} + 5) < INT32_MAX);
inline constexpr float kLargestWeightCode = 32766;

// The columns' scales come last. With this taken out of the rows' scales until then, a sum is no
// larger than that of its activations, and so overflows no sooner than in float32.
inline constexpr float kCodeRange = 32768;

inline constexpr int64_t kBlockScaleBytes = sizeof(float);

// Of a rounded row, or of its first whole blocks. From a depth of 2 on, floats take no less.
constexpr int64_t RoundedBytes(int64_t depth) {
  return DivideUp(depth, kBlockDepth) * kBlockScaleBytes +
         RoundUp(depth, 2) * int64_t{sizeof(int16_t)};
}

// Whether a product with such weights may round its activations.
constexpr bool IsForInt16Products(Encoding weights) {
  return weights == Encoding::kInt16Panels || weights == Encoding::kScaledInt8Pairs;
}

struct Int16PanelKernels {
  // Rounds 16 columns, whose rows lie `stride` floats apart, to one panel of kInt16Panels and its
  // 16 scales. A column that is not finite gets the scale NaN.
  void (*round_panel)(const float* from, int64_t stride, int64_t depth, std::byte* panel,
                      float* scales);
};

RT2_DECLARE_PER_TARGET(Int16PanelKernels, kInt16PanelKernels)

}  // namespace rt2
