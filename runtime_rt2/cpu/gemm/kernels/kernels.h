// The functions that the rows of table.simd.cc name, for one vector target.
#pragma once

#include <cstdint>

#include "runtime_rt2/cpu/gemm/micro_kernel.h"
#include "runtime_rt2/cpu/gemm/winograd_kernels.h"
#include "runtime_rt2/simd/vectors-inl.h"

// The targets that have each kind of instruction. They are written in assembly, so that the
// compiler uses them nowhere else.
#define RT2_BFLOAT16_DOTS (HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64)
#define RT2_INT8_DOTS (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64)
// NEON multiplies int16 no faster than float32.
#define RT2_INT16_PRODUCTS HWY_ARCH_X86

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

inline constexpr int kPanelVectors = kPanelWidth / kLanes;

// The accumulators of a tile hide the latency of a multiply-add, and leave registers for one row of
// weights and a broadcast: 12 of AVX2's 16, 24 of the 32 that AVX-512 and NEON have.
inline constexpr int kTileVectors = kLanes == 8 ? 2 : 4;
inline constexpr int kTileRows = HWY_ARCH_X86 && kLanes == 4 ? 2 : 6;
inline constexpr int64_t kTileColumns = kTileVectors * kLanes;

void MultiplyFloat32(const GemmBlock& block);
extern const WinogradKernels kFloat32Winograd;

void MultiplyBfloat16Weights(const GemmBlock& block);
int64_t WidenBfloat16(const GemmBlock& block, Rows to);
void MultiplyBfloat16Dots(const GemmBlock& block);
void NarrowToBfloat16(ConstAnyRows a, int64_t rows, int64_t depth, AnyRows to);

// For each of kScaledFormats.
template <Encoding kEncoding>
struct ScaledKernels {
  static void Multiply(const GemmBlock& block);
  static int64_t Widen(const GemmBlock& block, Rows to);
};

void MultiplyInt16(const GemmBlock& block);
void MultiplyInt16Dots(const GemmBlock& block);

// With kDots it takes the instruction set of the int8 dots.
template <Encoding kEncoding, bool kDots>
void MultiplyInt16Blocks(const GemmBlock& block);
void RoundRows(ConstAnyRows from, int64_t rows, int64_t depth, AnyRows to);
extern const WinogradKernels kInt16Winograd;
extern const WinogradKernels kInt8PairsWinograd;

// AArch64 wants both operands signed.
inline constexpr int32_t kInt8DotOffset = HWY_ARCH_X86 ? 0 : 128;
void MultiplyInt8Dots(const GemmBlock& block);
void MultiplyInt8Hinted(const GemmBlock& block);
void MultiplyInt8Widened(const GemmBlock& block);
extern const WinogradKernels kInt8Winograd;
extern const WinogradKernels kInt8DotsWinograd;

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
