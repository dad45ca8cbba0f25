#include "runtime_rt2/encodings/source.h"

#include <algorithm>
#include <cstring>

#include "runtime_rt2/simd/tile.h"

namespace rt2 {
namespace {

// Most weights are copied a cache line at a time, where a call of memmove would cost more than
// that.
constexpr int64_t kLineBytes = 64;

void CopyLines(const Tile& from, const Tile& to, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) std::memcpy(to.at(row, 0), from.at(row, 0), kLineBytes);
}

}  // namespace

void ReadBlock(const MatrixSource& source, const MatrixShape& shape, const MatrixBlock& block,
               std::byte* to, int64_t stride) {
  const auto size = static_cast<int64_t>(SizeOf(source.dtype));
  const int64_t tap_rows = shape.depth / source.taps;
  for (int64_t row = block.rows.begin; row < block.rows.end;) {
    const int64_t tap = row / tap_rows;
    const int64_t rows = std::min(block.rows.end, (tap + 1) * tap_rows) - row;
    const int64_t start = block.matrix * source.matrix_stride + tap * source.tap_stride;
    const Tile from = Tile::Reading(source.data + start * size, source.row_stride * size,
                                    source.column_stride * size)
                          .From(row % tap_rows, block.columns.begin);
    const Tile target = Tile{to, stride * size, size}.From(row - block.rows.begin, 0);
    if (source.column_stride == 1 && block.columns.size() * size == kLineBytes) {
      CopyLines(from, target, rows);
    } else {
      CopyTile(from, target, rows, block.columns.size(), size);
    }
    row += rows;
  }
}

}  // namespace rt2
