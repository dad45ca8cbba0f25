// The layout of int8 weights. As with floats, a [depth, columns] matrix is cut into panels of 16
// columns. A cache line of a panel is a quad: four steps of depth for each column, which is what
// one lane of a dot instruction takes.
//
// Runs. An x86 CPU without VNNI can multiply bytes only into int16, where sums may saturate or
// wrap, and widening them costs as much as the multiplication. But the weights bound those sums,
// whatever the activations. So for each quad of each panel, a byte says how many quads from there
// on can be added up in int16. It is 0 if even this one might overflow.
#pragma once

#include <cstdint>

#include "runtime_rt2/dense/panels.h"

namespace rt2 {

inline constexpr int64_t kQuadDepth = 4;
inline constexpr int64_t kQuadBytes = kQuadDepth * kPanelWidth;
// A panel has a multiple of so many quads.
inline constexpr int64_t kQuadGroup = 4;
inline constexpr int kLongestRun = 6;

constexpr int64_t QuadCount(int64_t depth) {
  return RoundUp(DivideUp(depth, kQuadDepth), kQuadGroup);
}

// The rows of input 7 of a quantised product.
enum ColumnFact : int64_t { kCentredSum, kSumOffset, kMagnitudeSum, kColumnFactCount };

// Writes one column of zeroed quads.
void PackColumn(const int8_t* weights, int64_t depth, int64_t column, int8_t* quads);

// Writes a byte for each quad of one panel.
void PlanRuns(const int8_t* panel, int64_t quads, uint8_t* runs);

}  // namespace rt2
