#include "runtime_rt2/simd/tile.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime_rt2/simd/simd.h"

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

template <class T>
constexpr int64_t kSide = 16 / sizeof(T);

// Each 128-bit block of the vector comes from its own place, `step` after the one before.
template <class D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const std::byte* from, int64_t step) {
  constexpr int64_t kBlocks = hn::MaxLanes(D()) / kSide<hn::TFromD<D>>;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(from));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, LoadBlocks(half, from + kBlocks / 2 * step, step),
                       LoadBlocks(half, from, step));
  }
}

// Transposes one square in each block of a vector. Each round interleaves the first half of the
// lines with the second.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE void TransposeSquares(D d, const std::byte* from, int64_t from_step, std::byte* to,
                                 int64_t to_step) {
  constexpr int64_t kLines = kSide<T>;
  constexpr int kRounds = std::countr_zero(uint64_t{kLines});
  hn::Vec<D> lines[kLines], mixed[kLines];
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kLines; ++i)
    lines[i] = LoadBlocks(d, from + i * from_step, kLines * from_step);
  HWY_UNROLL(4)
  for (int round = 0; round < kRounds; ++round) {
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kLines / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, lines[i], lines[i + kLines / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, lines[i], lines[i + kLines / 2]);
    }
    HWY_UNROLL(16)
    for (int64_t i = 0; i < kLines; ++i) lines[i] = mixed[i];
  }
  HWY_UNROLL(16)
  for (int64_t i = 0; i < kLines; ++i)
    hn::StoreU(lines[i], d, reinterpret_cast<T*>(to + i * to_step));
}

// The counts are multiples of the square's side and of the vector's length.
template <class D>
HWY_INLINE void TransposeBand(D d, Tile from, Tile to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; row += kSide<hn::TFromD<D>>) {
    for (int64_t column = 0; column < columns; column += hn::MaxLanes(d))
      TransposeSquares(d, from.at(row, column), from.column_step, to.at(row, column), to.row_step);
  }
}

// Between the three planes of a colour image and its pixels. Returns the pixels that it has done.
template <class T, bool kToPlanes>
int64_t ConvertColors(std::byte* pixels, std::byte* planes, int64_t plane_step, int64_t count) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto plane = [=](int64_t index) {
    return reinterpret_cast<T*>(planes + index * plane_step);
  };
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    T* pixel = reinterpret_cast<T*>(pixels) + 3 * i;
    if constexpr (kToPlanes) {
      hn::Vec<decltype(d)> first, second, third;
      hn::LoadInterleaved3(d, pixel, first, second, third);
      hn::StoreU(first, d, plane(0) + i);
      hn::StoreU(second, d, plane(1) + i);
      hn::StoreU(third, d, plane(2) + i);
    } else {
      hn::StoreInterleaved3(hn::LoadU(d, plane(0) + i), hn::LoadU(d, plane(1) + i),
                            hn::LoadU(d, plane(2) + i), d, pixel);
    }
  }
  return i;
}

// Two runs into one of pairs, as a channel shuffle has them. Returns the pairs that it has done.
template <class T>
int64_t Interleave(const std::byte* first, const std::byte* second, int64_t count, std::byte* to) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  if (count < lanes) return 0;
  for (int64_t next = 0; next < count; next += lanes) {
    const int64_t i = std::min(next, count - lanes);
    hn::StoreInterleaved2(hn::LoadU(d, reinterpret_cast<const T*>(first) + i),
                          hn::LoadU(d, reinterpret_cast<const T*>(second) + i), d,
                          reinterpret_cast<T*>(to) + 2 * i);
  }
  return count;
}

// The columns of `from` and the rows of `to` are contiguous.
template <class T>
void Transpose(Tile from, Tile to, int64_t rows, int64_t columns) {
  constexpr int64_t kPixelBytes = 3 * sizeof(T);
  int64_t even_rows = rows / kSide<T> * kSide<T>;
  int64_t even_columns = columns / kSide<T> * kSide<T>;
  if (rows == 3 && from.column_step == kPixelBytes) {
    even_rows = rows;
    even_columns = ConvertColors<T, true>(from.data, to.data, to.row_step, columns);
  } else if (columns == 3 && to.row_step == kPixelBytes) {
    even_rows = ConvertColors<T, false>(to.data, from.data, from.column_step, rows);
    even_columns = columns;
  } else if (columns == 2 && to.row_step == 2 * sizeof(T)) {
    even_rows = Interleave<T>(from.data, from.at(0, 1), rows, to.data);
    even_columns = columns;
  } else {
    // A band writes whole cache lines.
    constexpr int64_t kBandColumns = 4 * kSide<T>;
    int64_t band = 0;
    for (; band + kBandColumns <= even_columns; band += kBandColumns) {
      TransposeBand(hn::ScalableTag<T>(), from.From(0, band), to.From(0, band), even_rows,
                    kBandColumns);
    }
    TransposeBand(hn::Full128<T>(), from.From(0, band), to.From(0, band), even_rows,
                  even_columns - band);
  }
  CopyElements<T>(from.From(0, even_columns).Transposed(), to.From(0, even_columns).Transposed(),
                  columns - even_columns, even_rows);
  CopyElements<T>(from.From(even_rows, 0), to.From(even_rows, 0), rows - even_rows, columns);
}

template <class T>
void CopyAs(Tile from, Tile to, int64_t rows, int64_t columns) {
  constexpr int64_t kSize = sizeof(T);
  if (from.column_step == 0 && to.column_step == kSize) return FillRows<T>(from, to, rows, columns);
  if (from.row_step == kSize && to.column_step == kSize)
    return Transpose<T>(from, to, rows, columns);
  if (from.column_step == kSize && to.row_step == kSize) {
    return Transpose<T>(from.Transposed(), to.Transposed(), columns, rows);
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
