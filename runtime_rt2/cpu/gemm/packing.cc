#include "runtime_rt2/cpu/gemm/packing.h"

#include <algorithm>

#include "runtime_rt2/simd/tile.h"

namespace rt2 {

void CopyRows(ConstAnyRows from, int64_t rows, int64_t bytes, AnyRows to) {
  RT2_DISPATCH(kPackingKernels).copy_rows(from, rows, bytes, to);
}

void CopyMatrix(const StridedMatrix& matrix, int64_t rows, int64_t columns, AnyRows to) {
  const int64_t size = matrix.element_size;
  if (matrix.has_contiguous_rows())
    return CopyRows({matrix.data, matrix.row_stride}, rows, columns * size, to);
  CopyTile(Tile::Reading(matrix.data, matrix.row_stride, matrix.column_stride),
           {to.data, to.stride, size}, rows, columns, size);
}

void PackPanels(const StridedMatrix& matrix, int64_t depth, int64_t columns, AnyRows panels) {
  const int64_t line = kPanelWidth * matrix.element_size;
  // Across all panels a few rows at a time, a row-major source is read once and in order.
  const int64_t rows_at_once = matrix.has_contiguous_rows() ? 16 : depth;
  if (columns % kPanelWidth != 0)
    std::fill_n(panels.row(columns / kPanelWidth), depth * line, std::byte{0});
  for (int64_t row = 0; row < depth; row += rows_at_once) {
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      CopyMatrix(matrix.At(row, column), std::min(rows_at_once, depth - row),
                 std::min(kPanelWidth, columns - column),
                 {panels.row(column / kPanelWidth) + row * line, line});
    }
  }
}

}  // namespace rt2
