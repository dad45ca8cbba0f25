// Two-dimensional pieces of tensors, and the one routine that moves them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

// Element (r, c) is at data + r * row_step + c * column_step. Steps are in bytes.
struct Tile {
  std::byte* data;
  int64_t row_step;
  int64_t column_step;

  // For a tile that will only be read.
  static Tile Reading(const void* data, int64_t row_step, int64_t column_step) {
    return {static_cast<std::byte*>(const_cast<void*>(data)), row_step, column_step};
  }

  std::byte* at(int64_t row, int64_t column) const {
    return data + row * row_step + column * column_step;
  }
  Tile From(int64_t row, int64_t column) const { return {at(row, column), row_step, column_step}; }
  Tile Transposed() const { return {data, column_step, row_step}; }
};

// Elements have 1, 2, 4 or 8 bytes. Rows, broadcasts and transposes have fast paths.
void CopyTile(const Tile& from, const Tile& to, int64_t rows, int64_t columns, size_t element_size);

struct TileKernels {
  void (*copy)(Tile from, Tile to, int64_t rows, int64_t columns, size_t element_size);
};
RT2_DECLARE_PER_TARGET(TileKernels, kTileKernels)

}  // namespace rt2
