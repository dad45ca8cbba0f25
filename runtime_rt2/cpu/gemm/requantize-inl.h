// Takes the sums of a quantised product from registers to a ScaledOutput.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "runtime_rt2/cpu/gemm/bytes-inl.h"
#include "runtime_rt2/cpu/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

// Keeps GCC from working out every address that follows from this one in advance, and spilling
// them.
template <class T>
HWY_INLINE void Obscure(T*& pointer) {
  asm("" : "+r"(pointer));
}

// Stores the tiles of some neighbouring columns, which fill at most one vector of bytes.
class TileWriter {
 public:
  // Without an output, the sums go to `c` as they are.
  HWY_INLINE TileWriter(const ScaledOutput* output, AnyRows c, int64_t column, int64_t columns)
      : rounder_(RequantizationOf(output).rounding),
        adder_(RequantizationOf(output).residual),
        early_adder_(RequantizationOf(output).residual),
        table_(RequantizationOf(output).table),
        columns_(columns) {
    if (output == nullptr) {
      y_ = c.At(0, column * kAccumulatorSize);
      return;
    }
    const bool floats = output->requantization == nullptr;
    const int64_t byte = column * (floats ? kAccumulatorSize : 1);
    scales_ = &output->scaling->scales[column];
    bias_ = &output->scaling->bias[column];
    y_ = output->y.At(0, byte);
    fused_ = {.addend = output->fused.addend.At(0, byte), .clamp = output->fused.clamp};
    early_ = fused_.addend && EarlyAdder::IsEarly(RequantizationOf(output).residual);
    const bool more = (fused_.addend && !early_) || (table_ && !PermutedTable::IsPermuted(table_));
    kind_ = floats ? kToFloats : more ? kToMore : table_ ? kToTable : kToBytes;
  }

  // Asks for the lines that Write will touch, which may be far from this core.
  template <int kRows, int kVectors>
  HWY_INLINE void Prefetch(int64_t row) const {
    if (HWY_LIKELY(kind_ >= kToBytes)) return PrefetchLines<kRows, 1>(row, columns_ - 1);
    if (kind_ == kToFloats)
      PrefetchLines<kRows, DivideUp(kVectors * kByteLanes, kCacheLine)>(row, 0);
  }

  template <int kRows, int kVectors>
  HWY_INLINE void Write(Ints (&sums)[kRows][kVectors], int64_t row) const {
    if (HWY_UNLIKELY(kind_ == kToSums)) return StoreTile<int32_t>({}, sums, y_, row);
    Floats v[kRows][kVectors];
    RT2_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const Floats scale = LoadFloats(scales_ + i * kLanes);
      const Floats bias = LoadFloats(bias_ + i * kLanes);
      RT2_UNROLL
      for (int r = 0; r < kRows; ++r)
        v[r][i] = FusedMulAdd(hn::ConvertTo(kFloats, sums[r][i]), scale, bias);
    }
    if (kind_ == kToFloats) return StoreTile<float>(fused_, v, y_, row);
    if (early_) AddEarly(v, row);
    WriteBytes(v, row);
  }

 private:
  enum Kind : uint8_t { kToSums, kToFloats, kToBytes, kToTable, kToMore };

  static HWY_INLINE const Requantization& RequantizationOf(const ScaledOutput* output) {
    static constexpr Requantization kNone = {};
    return output != nullptr && output->requantization != nullptr ? *output->requantization : kNone;
  }

  template <int kRows, int kLines>
  HWY_INLINE void PrefetchLines(int64_t row, int64_t byte) const {
    const auto each = [&](ConstAnyRows rows, auto prefetch) RT2_INLINE_LAMBDA {
      const std::byte* at = rows.row(row) + byte;
      RT2_UNROLL
      for (int r = 0; r < kRows; ++r, at += rows.stride) {
        RT2_UNROLL
        for (int line = 0; line < kLines; ++line) prefetch(at + line * kCacheLine);
      }
    };
    each(y_, [](const std::byte* at) { PrefetchToWrite(at); });
    if (fused_.addend) each(fused_.addend, [](const std::byte* at) { __builtin_prefetch(at); });
  }

  template <int kRows, int kVectors>
  HWY_INLINE void AddEarly(Floats (&v)[kRows][kVectors], int64_t row) const {
    const int64_t last_lanes = columns_ - (kVectors - 1) * kLanes;
    const uint8_t* addend = fused_.addend.Row<uint8_t>(row);
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r, addend += fused_.addend.stride) {
      RT2_UNROLL
      for (int i = 0; i < kVectors; ++i)
        v[r][i] =
            early_adder_(v[r][i], addend + i * kLanes, i + 1 < kVectors ? kLanes : last_lanes);
    }
  }

  template <int kRows, int kVectors>
  HWY_INLINE void WriteBytes(const Floats (&v)[kRows][kVectors], int64_t row) const {
    constexpr int kHeight = 4 / kVectors;
    constexpr int kPieces = DivideUp(kRows, kHeight);
    Bytes rounded[kPieces];
    RT2_UNROLL
    for (int p = 0; p < kPieces; ++p) {
      FourVectors four;
      RT2_UNROLL
      for (int i = 0; i < 4; ++i) {
        four[i] = v[std::min(p * kHeight + i / Piece<kHeight>::kRowVectors, kRows - 1)]
                   [std::min(i % Piece<kHeight>::kRowVectors, kVectors - 1)];
      }
      rounded[p] = rounder_.InOrder(four);
    }
    if (kind_ == kToMore) {
      Bytes stored[kPieces];  // Its address is taken, which would keep `rounded` out of registers.
      RT2_UNROLL
      for (int p = 0; p < kPieces; ++p) stored[p] = rounded[p];
      return Finish<kHeight>(stored, row, kRows);
    }
    if (HWY_TARGET == HWY_AVX3 && kind_ == kToTable) {
      const PermutedTable table(table_);
      RT2_UNROLL
      for (Bytes& some : rounded) some = table(some);
    }
    AnyRows y = {y_.row(row), y_.stride};
    const int64_t columns = columns_;
    RT2_UNROLL
    for (int p = 0; p < kPieces; ++p, y.data += kHeight * y.stride)
      Piece<kHeight>{0, 0, kRows - p * kHeight, columns}.Store(rounded[p], y);
  }

  // What is too long for each kind of tile to have a copy of.
  template <int kHeight>
  HWY_NOINLINE void Finish(const Bytes* rounded, int64_t row, int64_t rows) const {
    const ByteAdder adder = adder_;  // Copies, which the stores cannot alias.
    const ByteTable table = table_;
    const int64_t columns = columns_;
    ConstAnyRows addend = early_ ? ConstAnyRows() : fused_.addend.At(row, 0);
    AnyRows y = {y_.row(row), y_.stride};
    for (; rows > 0; rows -= kHeight, y.data += kHeight * y.stride) {
      const Piece<kHeight> piece = {0, 0, rows, columns};
      Bytes bytes = *rounded++;
      if (table) bytes = TableLookup(table)(bytes);
      if (addend) {
        bytes = adder(bytes, piece.Load(addend));
        addend.data += kHeight * addend.stride;
      }
      piece.Store(bytes, y);
    }
  }

  Rounder rounder_;
  ByteAdder adder_;
  EarlyAdder early_adder_;
  ByteTable table_;
  Kind kind_ = kToSums;
  bool early_ = false;
  int64_t columns_;
  const float* scales_ = nullptr;
  const float* bias_ = nullptr;
  FusedEpilogue fused_;
  AnyRows y_;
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
