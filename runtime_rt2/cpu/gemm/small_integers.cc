#include "runtime_rt2/cpu/gemm/small_integers.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstdint>

namespace rt2 {

bool AreSmallIntegers(std::span<const float> weights, int most_bits) {
  constexpr int kFractionBits = 23;
  int highest = 0;  // The exponents of the highest and the lowest bit that any weight has set.
  int lowest = INT_MAX;
  size_t seen = 0;
  for (const float weight : weights) {
    if (weight == 0) continue;
    const auto bits = std::bit_cast<uint32_t>(weight);
    const auto exponent = static_cast<int>(bits >> kFractionBits & 0xFFU);
    highest = std::max(highest, exponent);
    lowest =
        std::min(lowest, exponent - kFractionBits + std::countr_zero(bits | 1U << kFractionBits));
    if (highest - lowest >= most_bits) return false;
    if (++seen == kWeightSample) break;
  }
  return true;
}

}  // namespace rt2
