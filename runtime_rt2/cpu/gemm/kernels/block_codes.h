// The micro-kernels for block-quantised weights, for one vector target.
#pragma once

#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

// Each sum is held twice: that of the present block, and that of all before it.
inline constexpr int kCodeTilePanels = kLanes == 16 ? 2 : 1;
inline constexpr int kByteTileRows = kLanes == 16 ? 6 : kLanes == 8 ? 4 : 2;
inline constexpr int kFloatTileRows = kLanes == 16 ? 4 : 2;

// Adds zeros up to a multiple of kCodeDepthUnit.
void PadRowsForCodes(ConstAnyRows a, int64_t rows, int64_t depth, AnyRows to);

template <int kBits>
struct BlockCodeKernels {
  static void Multiply(const GemmBlock& block);
  static int64_t Widen(const GemmBlock& block, Rows to);
};

// With kDots it takes the instruction set of the int8 dots.
template <int kBits, bool kDots>
struct ByteBlockKernels {
  static void RoundBy16(ConstAnyRows a, int64_t rows, int64_t depth, AnyRows to);
  static void RoundBy32(ConstAnyRows a, int64_t rows, int64_t depth, AnyRows to);
  static void Multiply(const GemmBlock& block);
};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
