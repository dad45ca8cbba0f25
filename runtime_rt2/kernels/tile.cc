#include "runtime_rt2/kernels/tile.h"

#include <cstring>

namespace rt2 {

void CopyTile(const Tile& from, const Tile& to, int64_t rows, int64_t columns,
              size_t element_size) {
  const auto size = static_cast<int64_t>(element_size);
  if (from.column_step == size && to.column_step == size) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memmove(to.at(row, 0), from.at(row, 0), columns * size);
    }
    return;
  }
  RT2_DISPATCH(kTileKernels).copy(from, to, rows, columns, element_size);
}

}  // namespace rt2
