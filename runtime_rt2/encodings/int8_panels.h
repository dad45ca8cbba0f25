// int8 in panels [4 * ceil(depth / 16), 16, 4]. A cache line holds four rows of each column, which
// is what one lane of a dot instruction takes. A source of uint8 is stored less 128.
//
// After all panels come the overflow hints, one byte for each line. An x86 CPU without VNNI can
// multiply bytes only into int16, where sums may saturate or wrap, and widening them costs as much
// as the multiplication. But the weights bound those sums, whatever the activations. So the hints
// sort the lines of each panel into groups whose products can be added up in int16.
//
// Every constant here defines what a file holds. None is for a kernel to tune: it may ignore the
// hints, or split a group, since any part of a group is safe too.
#pragma once

#include <cstdint>

#include "runtime_rt2/encodings/panels.h"

namespace rt2 {

inline constexpr int64_t kInt8LineDepth = 4;
inline constexpr int64_t kInt8LineBytes = kInt8LineDepth * kPanelWidth;
// A panel has a multiple of so many lines.
inline constexpr int64_t kInt8LineMultiple = 4;

// Of one panel.
constexpr int64_t Int8LineCount(int64_t depth) {
  return RoundUp(DivideUp(depth, kInt8LineDepth), kInt8LineMultiple);
}

// A group lies within one aligned window of so many lines, which keeps its reads close together.
inline constexpr int kHintWindow = 32;
inline constexpr int kLargestHintGroup = 6;

// Each window's hints name its lines that hold weights, group after group.
struct OverflowHint {
  uint8_t bits;

  static OverflowHint Of(int line, int group_size) {
    return {static_cast<uint8_t>(group_size * kHintWindow + line)};
  }
  int line() const { return bits % kHintWindow; }  // Within the window.
  // It is 0 for a line that might overflow even alone.
  int group_size() const { return bits / kHintWindow; }
};

inline const OverflowHint* OverflowHints(const int8_t* panels, const MatrixShape& shape) {
  const int64_t lines = shape.count * PanelCount(shape.columns) * Int8LineCount(shape.depth);
  return reinterpret_cast<const OverflowHint*>(panels + lines * kInt8LineBytes);
}

// The rows of the int32 [3, n] with which a quantised product corrects its sums for the zero
// points. They depend on the op, so they are a weight of their own, and ops can share the panels.
enum ColumnSum : int64_t { kCentredSum, kSumOffset, kMagnitudeSum, kColumnSumCount };

// `zeros` and `offsets` have a number for each column of each matrix, or are empty for 0.
void ComputeColumnSums(const MatrixSource& source, const MatrixShape& shape,
                       std::span<const int64_t> zeros, std::span<const int64_t> offsets,
                       int32_t* sums);

}  // namespace rt2
