// Weights such as those of a box, a Sobel or a binary filter. Their plain sums over masks and
// pixels are exact, and models rely on that, so they must be neither transformed nor scaled.
#pragma once

#include <cstddef>
#include <span>

namespace rt2 {

inline constexpr size_t kWeightSample = 1024;

// Whether they are integers of at most so many bits, times one power of two. A trained layer spans
// more than 16, even if it was once stored as bfloat16. To keep it quick, it judges by the first
// kWeightSample that are not 0, so it may say yes wrongly, but never no.
bool AreSmallIntegers(std::span<const float> weights, int most_bits = 16);

}  // namespace rt2
