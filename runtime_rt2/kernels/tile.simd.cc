#include "runtime_rt2/kernels/tile.h"

#include <algorithm>
#include <cstring>

#include "runtime_rt2/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

template <class T>
void CopyElements(Tile from, Tile to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    HWY_UNROLL(4)
    for (int64_t column = 0; column < columns; ++column) {
      T element;
      std::memcpy(&element, from.at(row, column), sizeof element);
      std::memcpy(to.at(row, column), &element, sizeof element);
    }
  }
}

// Each row of `to` is contiguous and gets one value.
template <class T>
void FillRows(Tile from, Tile to, int64_t rows, int64_t columns) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  if (columns < lanes) return CopyElements<T>(from, to, rows, columns);
  for (int64_t row = 0; row < rows; ++row) {
    T element;
    std::memcpy(&element, from.at(row, 0), sizeof element);
    const auto value = hn::Set(d, element);
    T* out = reinterpret_cast<T*>(to.at(row, 0));
    for (int64_t i = 0; i < columns - lanes; i += lanes) hn::StoreU(value, d, out + i);
    hn::StoreU(value, d, out + columns - lanes);
  }
}

HWY_INLINE void Transpose4By4(const std::byte* from, int64_t from_step, std::byte* to,
                              int64_t to_step) {
  const hn::Full128<uint32_t> d;
  const auto load = [&](int64_t line) HWY_ATTR {
    return hn::LoadU(d, reinterpret_cast<const uint32_t*>(from + line * from_step));
  };
  const auto store = [&](int64_t line, auto value) HWY_ATTR {
    hn::StoreU(value, d, reinterpret_cast<uint32_t*>(to + line * to_step));
  };
  const auto a = load(0), b = load(1), c = load(2), e = load(3);
  const auto ac_low = hn::InterleaveLower(d, a, c), ac_high = hn::InterleaveUpper(d, a, c);
  const auto be_low = hn::InterleaveLower(d, b, e), be_high = hn::InterleaveUpper(d, b, e);
  store(0, hn::InterleaveLower(d, ac_low, be_low));
  store(1, hn::InterleaveUpper(d, ac_low, be_low));
  store(2, hn::InterleaveLower(d, ac_high, be_high));
  store(3, hn::InterleaveUpper(d, ac_high, be_high));
}

// The columns of `from` and the rows of `to` are contiguous, and elements have four bytes.
void Transpose(Tile from, Tile to, int64_t rows, int64_t columns) {
  // A band writes whole cache lines.
  constexpr int64_t kBandColumns = 16;
  const int64_t even_rows = rows / 4 * 4;
  const int64_t even_columns = columns / 4 * 4;
  for (int64_t band = 0; band < even_columns; band += kBandColumns) {
    const int64_t band_end = std::min(band + kBandColumns, even_columns);
    for (int64_t row = 0; row < even_rows; row += 4) {
      for (int64_t column = band; column < band_end; column += 4) {
        Transpose4By4(from.at(row, column), from.column_step, to.at(row, column), to.row_step);
      }
    }
  }
  CopyElements<uint32_t>(from.From(0, even_columns).Transposed(),
                         to.From(0, even_columns).Transposed(), columns - even_columns, even_rows);
  CopyElements<uint32_t>(from.From(even_rows, 0), to.From(even_rows, 0), rows - even_rows, columns);
}

template <class T>
void CopyAs(Tile from, Tile to, int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(T);
  if (from.column_step == 0 && to.column_step == kSize) return FillRows<T>(from, to, rows, columns);
  if constexpr (kSize == 4) {
    if (from.row_step == kSize && to.column_step == kSize)
      return Transpose(from, to, rows, columns);
    if (from.column_step == kSize && to.row_step == kSize) {
      return Transpose(from.Transposed(), to.Transposed(), columns, rows);
    }
  }
  if (columns < 8 && rows > columns) {
    return CopyElements<T>(from.Transposed(), to.Transposed(), columns, rows);
  }
  CopyElements<T>(from, to, rows, columns);
}

void Copy(Tile from, Tile to, int64_t rows, int64_t columns, size_t element_size) {
  if (element_size == 4) return CopyAs<uint32_t>(from, to, rows, columns);
  if (element_size == 8) return CopyAs<uint64_t>(from, to, rows, columns);
  if (element_size == 2) return CopyAs<uint16_t>(from, to, rows, columns);
  CopyAs<uint8_t>(from, to, rows, columns);
}

}  // namespace

const TileKernels kTileKernels = {.copy = Copy};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
