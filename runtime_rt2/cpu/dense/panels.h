// The layout of weights: a [depth, columns] matrix is cut into panels of 16 columns, so that a
// product reads each panel front to back, one cache line for each step of depth. A vector target
// takes as many panels side by side as its registers hold.
#pragma once

#include <cstdint>

#include "runtime_rt2/cpu/dense/matrix.h"

namespace rt2 {

inline constexpr int64_t kPanelWidth = 16;

struct Panels {
  const float* data = nullptr;
  int64_t stride = 0;  // From one panel to the next.

  // From that row of the panel that holds that column.
  Panels At(int64_t row, int64_t column) const {
    return {data + column / kPanelWidth * stride + row * kPanelWidth, stride};
  }
};

constexpr int64_t PanelCount(int64_t columns) { return DivideUp(columns, kPanelWidth); }

// Writes PanelCount(columns) * depth * kPanelWidth floats.
Panels PackPanels(StridedMatrix matrix, int64_t depth, int64_t columns, float* panels);

// Copies a matrix of any strides into rows.
void CopyMatrix(StridedMatrix matrix, int64_t rows, int64_t columns, Rows to);

}  // namespace rt2
