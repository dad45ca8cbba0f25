// Takes the sums of a quantised product from registers to a ScaledOutput.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "runtime_rt2/cpu/gemm/bytes-inl.h"
#include "runtime_rt2/cpu/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

HWY_INLINE Floats Scaled(Ints sums, const ColumnScaling& scaling, int64_t column) {
  return FusedMulAdd(hn::ConvertTo(kFloats, sums), LoadFloats(&scaling.scales[column]),
                     LoadFloats(&scaling.bias[column]));
}

// All that follows the first rounding.
class ByteFinisher {
 public:
  HWY_INLINE explicit ByteFinisher(const ScaledOutput& output)
      : adder_(output.requantization->residual),
        table_(output.requantization->table),
        addend_(output.fused.addend),
        y_(output.y) {}

  HWY_INLINE bool only_stores() const { return !table_ && !addend_; }
  HWY_INLINE AnyRows y() const { return y_; }

  template <int kHeight>
  HWY_INLINE void Finish(Bytes rounded, const Piece<kHeight>& piece) const {
    if (table_) rounded = TableLookup(table_)(rounded);
    if (addend_) rounded = adder_(rounded, piece.Load(addend_));
    piece.Store(rounded, y_);
  }

  // For `first` and the pieces below it. Each kind of tile would otherwise have its own copies.
  template <int kHeight>
  HWY_NOINLINE void FinishDown(const Bytes* rounded, Piece<kHeight> first) const {
    const ByteFinisher own = *this;  // A copy, which the stores cannot alias.
    for (; first.rows > 0; first.rows -= kHeight, first.row += kHeight)
      own.Finish(*rounded++, first);
  }

 private:
  ByteAdder adder_;
  ByteTable table_;
  ConstAnyRows addend_;
  AnyRows y_;
};

// Stores the tiles of some neighbouring columns, which fill at most one vector of bytes.
class TileWriter {
 public:
  // Without an output, the sums go to `c` as they are.
  HWY_INLINE TileWriter(const ScaledOutput* output, AnyRows c, int64_t column, int64_t columns)
      : TileWriter(output, c, column, columns, IsBytes(output) ? *output : kNoBytes) {}

  // Asks for the lines that Write will touch, which may be far from this core.
  template <int kRows>
  HWY_INLINE void Prefetch(int64_t row) const {
    if (output_ == nullptr) return;
    // The line before is that of the row or the columns before.
    const int64_t byte = (column_ + columns_) * (IsBytes(output_) ? 1 : kAccumulatorSize) - 1;
    const AnyRows y = output_->y.At(row, byte);
    const ConstAnyRows addend = output_->fused.addend.At(row, byte);
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) PrefetchToWrite(y.row(r));
    if (!addend) return;
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) __builtin_prefetch(addend.row(r));
  }

  template <int kRows, int kVectors>
  HWY_INLINE void Write(Ints (&sums)[kRows][kVectors], int64_t row) const {
    if (HWY_LIKELY(IsBytes(output_))) return WriteBytes(sums, row);
    if (output_ == nullptr) return StoreTile<int32_t>({}, sums, c_, row, column_);
    Floats v[kRows][kVectors];
    RT2_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      v[i / kVectors][i % kVectors] = Scaled(sums[i / kVectors][i % kVectors], *output_->scaling,
                                             column_ + i % kVectors * kLanes);
    }
    StoreTile<float>(output_->fused, v, output_->y, row, column_);
  }

 private:
  static constexpr Requantization kNoRequantization = {};
  static inline const ScaledOutput kNoBytes = {.requantization = &kNoRequantization};

  static HWY_INLINE bool IsBytes(const ScaledOutput* output) {
    return output != nullptr && output->requantization != nullptr;
  }

  HWY_INLINE TileWriter(const ScaledOutput* output, AnyRows c, int64_t column, int64_t columns,
                        const ScaledOutput& bytes)
      : rounder_(bytes.requantization->rounding),
        finisher_(bytes),
        output_(output),
        c_(c),
        column_(column),
        columns_(columns) {}

  template <int kRows, int kVectors>
  HWY_INLINE void WriteBytes(const Ints (&sums)[kRows][kVectors], int64_t row) const {
    constexpr int kHeight = 4 / kVectors;
    constexpr int kPieces = DivideUp(kRows, kHeight);
    Bytes rounded[kPieces];
    RT2_UNROLL
    for (int p = 0; p < kPieces; ++p) {
      FourVectors v;
      RT2_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int r = std::min(p * kHeight + i / Piece<kHeight>::kRowVectors, kRows - 1);
        const int vector = std::min(i % Piece<kHeight>::kRowVectors, kVectors - 1);
        v[i] = Scaled(sums[r][vector], *output_->scaling, column_ + vector * kLanes);
      }
      rounded[p] = rounder_.InOrder(v);
    }
    if (!finisher_.only_stores()) {
      Bytes stored[kPieces];  // Its address is taken, which would keep `rounded` out of registers.
      RT2_UNROLL
      for (int p = 0; p < kPieces; ++p) stored[p] = rounded[p];
      return finisher_.FinishDown(stored, Piece<kHeight>{row, column_, kRows, columns_});
    }
    const AnyRows y = finisher_.y().At(row, column_);
    const int64_t columns = columns_;
    RT2_UNROLL
    for (int p = 0; p < kPieces; ++p)
      Piece<kHeight>{p * kHeight, 0, kRows - p * kHeight, columns}.Store(rounded[p], y);
  }

  Rounder rounder_;
  ByteFinisher finisher_;
  const ScaledOutput* output_;
  AnyRows c_;
  int64_t column_;
  int64_t columns_;
};

// Calls body(height, rows) for runs of equal tiles that cover so many rows. The height is an
// integral_constant: kTallest, and then 4, 2 and 1.
template <int kTallest, class Body>
HWY_INLINE void ForEachTileHeight(int64_t rows, const Body& body, int64_t first = 0) {
  const int64_t end = first + (rows - first) / kTallest * kTallest;
  if (end > first) body(std::integral_constant<int, kTallest>(), Range{first, end});
  if constexpr (kTallest > 1) ForEachTileHeight<(kTallest > 4 ? 4 : kTallest / 2)>(rows, body, end);
}

// Calls body(vectors, column, count) for pieces of at most kWidest vectors that cover so many
// columns. `vectors` is an integral_constant.
template <int kWidest, class Body>
HWY_INLINE void ForEachTileWidth(int64_t columns, const Body& body, int64_t first = 0) {
  for (; columns - first > (kWidest - 1) * kLanes; first += kWidest * kLanes)
    body(std::integral_constant<int, kWidest>(), first,
         std::min(columns - first, kWidest * kLanes));
  if constexpr (kWidest > 1) ForEachTileWidth<kWidest - 1>(columns, body, first);
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
