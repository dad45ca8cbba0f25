// Panels of float32 (see encodings/panels.h), and their packing while a model runs.
#pragma once

#include <cstdint>

#include "runtime_rt2/cpu/dense/matrix.h"
#include "runtime_rt2/encodings/panels.h"

namespace rt2 {

struct Panels {
  const float* data = nullptr;
  int64_t stride = 0;  // From one panel to the next.

  // From that row of the panel that holds that column.
  Panels At(int64_t row, int64_t column) const {
    return {data + column / kPanelWidth * stride + row * kPanelWidth, stride};
  }
};

// Writes PanelCount(columns) * depth * kPanelWidth floats.
Panels PackPanels(StridedMatrix matrix, int64_t depth, int64_t columns, float* panels);

// Copies a matrix of any strides into rows.
void CopyMatrix(StridedMatrix matrix, int64_t rows, int64_t columns, Rows to);

}  // namespace rt2
