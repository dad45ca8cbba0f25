#include "runtime_rt2/dense/quantized/quads.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace rt2 {
namespace {

// Two neighbouring weights share a lane of int16.
constexpr int kLanes = kQuadBytes / 2;
// Activations are at most 255, so weights of one sign may add up to this.
constexpr int kGreatestSum = INT16_MAX / UINT8_MAX;

int LongestRun(const int8_t* quad, int64_t most) {
  std::array<int16_t, kLanes> above = {};
  std::array<int16_t, kLanes> below = {};
  for (int length = 0; length < most; ++length, quad += kQuadBytes) {
    int16_t greatest = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      const int8_t first = quad[2 * lane];
      const int8_t second = quad[2 * lane + 1];
      above[lane] += std::max<int8_t>(first, 0) + std::max<int8_t>(second, 0);
      below[lane] -= std::min<int8_t>(first, 0) + std::min<int8_t>(second, 0);
      greatest = std::max(greatest, std::max(above[lane], below[lane]));
    }
    if (greatest > kGreatestSum) return length;
  }
  return static_cast<int>(most);
}

}  // namespace

void PackColumn(const int8_t* weights, int64_t depth, int64_t column, int8_t* quads) {
  quads += column / kPanelWidth * QuadCount(depth) * kQuadBytes + column % kPanelWidth * kQuadDepth;
  for (; depth >= kQuadDepth; depth -= kQuadDepth, weights += kQuadDepth, quads += kQuadBytes)
    std::memcpy(quads, weights, kQuadDepth);
  std::copy_n(weights, depth, quads);
}

void PlanRuns(const int8_t* panel, int64_t quads, uint8_t* runs) {
  for (int64_t quad = 0; quad < quads;) {
    int length =
        LongestRun(panel + quad * kQuadBytes, std::min<int64_t>(kLongestRun, quads - quad));
    // What is left of a run is a run too.
    do {
      runs[quad++] = length;
    } while (--length > 0);
  }
}

}  // namespace rt2
