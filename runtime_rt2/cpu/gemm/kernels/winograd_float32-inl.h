// What the formats share that do Winograd's transforms in float32, at the points 0, +-a, +-b and
// infinity.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numbers>

#include "runtime_rt2/cpu/gemm/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

// These round several times less than the usual 1 and 2.
inline constexpr float kB = std::numbers::sqrt2_v<float>;
inline constexpr float kA = kB / 2;
inline constexpr float kASquared = 0.5F;
inline constexpr float kBSquared = 2;

// The transforms gain less by AVX-512 than the products do.
inline constexpr bool kWide = HWY_TARGET == HWY_AVX3;

using Six = Floats[kWinogradPatch];

HWY_INLINE Floats PlusTimes(Floats sum, float factor, Floats x) {
  return hn::MulAdd(Splat(factor), x, sum);
}
HWY_INLINE Floats MinusTimes(Floats sum, float factor, Floats x) {
  return hn::NegMulAdd(Splat(factor), x, sum);
}

// Those of kFloat32Winograd.
void MeasurePixels(ConstRows pixels, int64_t count, int64_t channels, float* energies);
void TransformFloatInput(const WinogradPatch& patch, int64_t channels, AnyRows points);
int64_t TransformFloatFilter(const WinogradFilter& filter, int point, GemmBlock& product);
bool TransformFloatOutput(const WinogradOutput& tile);

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
