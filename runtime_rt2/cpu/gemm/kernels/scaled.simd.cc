// Products of float32 activations with the weights of encodings/scaled_panels.h.
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/float16-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/int16-inl.h"
#include "runtime_rt2/encodings/scaled_panels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

HWY_INLINE Floats RoundedToFloat16(Floats x) {
#if HWY_TARGET != HWY_SSE4
  return hn::PromoteTo(kFloats, hn::DemoteTo(Halves(), x));
#else
  // Beside a number 2^13 times as large, x keeps just the bits of a float16.
  const Floats size = hn::Abs(x);
  const Floats exponent = FromBits(BitsOf(x) & Mask(0x7F800000));
  const Floats large = Clamped(exponent, Splat(0x1p-14F), Splat(0x1p15F)) * Splat(0x1p13F);
  const Floats rounded = (size + large) - large;
  return hn::CopySign(hn::IfThenElse(size >= Splat(65520), FromBits(Mask(0x7F800000)), rounded), x);
#endif
}

HWY_INLINE Floats RoundedToBfloat16(Floats x) {
  const Ints bits = BitsOf(x);
  const Ints rounded = bits + Mask(0x7FFF) + (hn::ShiftRight<16>(bits) & Mask(1));
  return hn::IfThenElse(hn::IsNaN(x), x, FromBits(rounded & Mask(0xFFFF0000)));
}

template <Encoding kEncoding>
struct ScaledWeights : Float32Weights {
  static constexpr ScaledFormat kFormat = *ScaledFormatOf(kEncoding);
  static constexpr int64_t kStepBytes = kPanelWidth * (kFormat.has_zeros() ? 1 : 2);

  struct Columns {
    // On AArch64, GCC would compile an implicit constructor without the target's attributes.
    HWY_INLINE Columns() {}  // NOLINT(modernize-use-equals-default)
    HWY_INLINE Columns(Floats scales, Floats zeros, Floats gains)
        : scales(scales), zeros(zeros), gains(gains) {}

    Floats scales;
    Floats zeros;
    Floats gains;
  };

  static HWY_INLINE Floats LoadInt8(const std::byte* from) {
    return hn::ConvertTo(kFloats, LoadWidened(reinterpret_cast<const int8_t*>(from)));
  }

  static HWY_INLINE Columns LoadColumns(const std::byte* trailer, int64_t lane) {
    const std::byte* floats = trailer + lane * sizeof(float);
    return {LoadAs<float>(floats),
            kFormat.has_zeros() ? LoadInt8(trailer + ScaledFormat::kZerosOffset + lane) : Splat(0),
            kFormat.has_gains() ? LoadAs<float>(floats + ScaledFormat::kGainsOffset) : Splat(1)};
  }

  static HWY_INLINE Floats LoadWeights(const std::byte* panel, int64_t step, int64_t lane) {
    if constexpr (kFormat.interleave() == 2)
      return HalfOfPairs(WeightPairs<kEncoding>::LoadWeights(panel, step / 2, lane), step % 2);
    const std::byte* codes = panel + step * kStepBytes;
    if constexpr (kFormat.has_zeros()) return LoadInt8(codes + lane);
    const uint16_t* bits = reinterpret_cast<const uint16_t*>(codes) + lane;
    if constexpr (kFormat.codes == DataType::kFloat16) return LoadFloat16(bits);
    return LoadBfloat16(bits);
  }

  static HWY_INLINE Floats Decode(Floats codes, const Columns& columns) {
    const Floats value = (kFormat.has_zeros() ? codes - columns.zeros : codes) * columns.scales;
    if constexpr (!kFormat.has_gains()) return value;
    const bool half = kFormat.rounding == DataType::kFloat16;
    return (half ? RoundedToFloat16(value) : RoundedToBfloat16(value)) * columns.gains;
  }
};

}  // namespace

template <Encoding kEncoding>
void ScaledKernels<kEncoding>::Multiply(const GemmBlock& block) {
  MultiplyInTiles<ScaledWeights<kEncoding>>(block);
}

template <Encoding kEncoding>
int64_t ScaledKernels<kEncoding>::Widen(const GemmBlock& block, Rows to) {
  return WidenPanels<ScaledWeights<kEncoding>>(block, to);
}

template struct ScaledKernels<Encoding::kScaledFloat16>;
template struct ScaledKernels<Encoding::kScaledBfloat16>;
template struct ScaledKernels<Encoding::kScaledInt8>;
template struct ScaledKernels<Encoding::kScaledInt8ToFloat16>;
template struct ScaledKernels<Encoding::kScaledInt8ToBfloat16>;
#if RT2_INT16_PRODUCTS
template int64_t ScaledKernels<Encoding::kInt16Panels>::Widen(const GemmBlock&, Rows);
template int64_t ScaledKernels<Encoding::kScaledInt8Pairs>::Widen(const GemmBlock&, Rows);
#else
template struct ScaledKernels<Encoding::kInt16Panels>;
template struct ScaledKernels<Encoding::kScaledInt8Pairs>;
#endif

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
