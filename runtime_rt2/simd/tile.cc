#include "runtime_rt2/simd/tile.h"

#include <algorithm>
#include <cstring>

namespace rt2 {

void CopyTile(const Tile& from, const Tile& to, int64_t rows, int64_t columns,
              size_t element_size) {
  const auto size = static_cast<int64_t>(element_size);
  constexpr int64_t kWorthACall = 32;
  const int64_t row_bytes = columns * size;
  if (rows > 1 && from.row_step == 0 && to.column_step == size && to.row_step == row_bytes) {
    CopyTile(from, to, 1, columns, element_size);
    for (int64_t done = 1; done < rows; done *= 2) {
      std::memcpy(to.at(done, 0), to.data, std::min(done, rows - done) * row_bytes);
    }
    return;
  }
  if (from.column_step == size && to.column_step == size &&
      (rows == 1 || row_bytes >= kWorthACall)) {
    for (int64_t row = 0; row < rows; ++row)
      std::memmove(to.at(row, 0), from.at(row, 0), row_bytes);
    return;
  }
  RT2_DISPATCH(kTileKernels).copy(from, to, rows, columns, element_size);
}

}  // namespace rt2
