#include "runtime_rt2/cpu/dense/panels.h"

#include <algorithm>

#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/simd/tile.h"

namespace rt2 {

void CopyMatrix(StridedMatrix matrix, int64_t rows, int64_t columns, Rows to) {
  if (matrix.column_stride == 1) {
    return RT2_DISPATCH(kRowKernels).copy({matrix.data, matrix.row_stride}, rows, columns, to);
  }
  constexpr int64_t kSize = sizeof(float);
  CopyTile(Tile::Reading(matrix.data, matrix.row_stride * kSize, matrix.column_stride * kSize),
           {reinterpret_cast<std::byte*>(to.data), to.stride * kSize, kSize}, rows, columns, kSize);
}

Panels PackPanels(StridedMatrix matrix, int64_t depth, int64_t columns, float* panels) {
  // Across all panels a few rows at a time, a row-major source is read once and in order.
  const int64_t rows_at_once = matrix.column_stride == 1 ? 16 : depth;
  const int64_t stride = depth * kPanelWidth;
  if (columns % kPanelWidth != 0) std::fill_n(panels + columns / kPanelWidth * stride, stride, 0);
  for (int64_t row = 0; row < depth; row += rows_at_once) {
    float* panel = panels + row * kPanelWidth;
    for (int64_t column = 0; column < columns; column += kPanelWidth, panel += stride) {
      CopyMatrix(matrix.At(row, column), std::min(rows_at_once, depth - row),
                 std::min(kPanelWidth, columns - column), {panel, kPanelWidth});
    }
  }
  return {panels, stride};
}

}  // namespace rt2
