// The layout of int8 weights. As with floats, a [depth, columns] matrix is cut into panels of 16
// columns. A cache line of a panel is a quad: four steps of depth for each column, which is what
// one lane of a dot instruction takes.
//
// Runs. An x86 CPU without VNNI can multiply bytes only into int16, where sums may saturate or
// wrap, and widening them costs as much as the multiplication. But the weights bound those sums,
// whatever the activations. So the compiler sorts the quads of each panel into runs: sets whose
// products can be added up in int16. It does so within windows, to keep the reads close together.
#pragma once

#include <cstdint>

#include "runtime_rt2/cpu/dense/panels.h"

namespace rt2 {

inline constexpr int64_t kQuadDepth = 4;
inline constexpr int64_t kQuadBytes = kQuadDepth * kPanelWidth;
// A panel has a multiple of so many quads.
inline constexpr int64_t kQuadGroup = 4;
inline constexpr int kLongestRun = 6;

inline constexpr int kRunWindow = 32;

// A panel has one for each quad that holds weights, run after run.
struct RunMember {
  uint8_t bits;

  static RunMember Of(int quad, int length) {
    return {static_cast<uint8_t>(length * kRunWindow + quad)};
  }
  int quad() const { return bits % kRunWindow; }  // Within the window that this member is in.
  // Of its run. It is 0 for a quad that might overflow even alone.
  int length() const { return bits / kRunWindow; }
};

constexpr int64_t QuadCount(int64_t depth) {
  return RoundUp(DivideUp(depth, kQuadDepth), kQuadGroup);
}

// The rows of input 7 of a quantised product.
enum ColumnFact : int64_t { kCentredSum, kSumOffset, kMagnitudeSum, kColumnFactCount };

// Writes one column of zeroed quads.
void PackColumn(const int8_t* weights, int64_t depth, int64_t column, int8_t* quads);

void PlanRuns(const int8_t* panel, int64_t depth, RunMember* runs);

}  // namespace rt2
