// Products with bfloat16 weights, whose panels hold two neighbours along the depth in each word.
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/bfloat16-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// The activations stay float32.
struct Bfloat16Weights : Float32Weights {
  static constexpr int64_t kStepBytes = kPanelWidth * 2;

  static HWY_INLINE Floats LoadWeights(const std::byte* panel, int64_t step, int64_t lane) {
    const Ints pairs = LoadAs<int32_t>(panel + step / 2 * 2 * kStepBytes + lane * kStepSize);
    return hn::BitCast(kFloats,
                       step % 2 != 0 ? pairs & hn::Set(kInts, ~0xFFFF) : hn::ShiftLeft<16>(pairs));
  }
};

#if RT2_BFLOAT16_DOTS
struct Bfloat16Dots : WordWeights<float, 2> {
  static HWY_INLINE void MultiplyAdd(Floats& sum, Floats a, Floats b) {
#if HWY_ARCH_X86
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm(".arch_extension bf16\n bfdot %0.4s, %1.8h, %2.8h"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
#endif
  }
};

HWY_INLINE void StoreNarrowed(Floats x, uint16_t* to) {
  x = WithinBfloat16(kFloats, x);
  const hn::Rebind<uint16_t, FloatTag> narrow;
  hn::Vec<decltype(narrow)> bits;
#if HWY_ARCH_X86
  asm("vcvtneps2bf16 %1, %0" : "=v"(bits.raw) : "v"(x.raw));
#else
  asm(".arch_extension bf16\n bfcvtn %0.4h, %1.4s" : "=w"(bits.raw) : "w"(x.raw));
#endif
  hn::StoreU(bits, narrow, to);
}
#endif

}  // namespace

void MultiplyBfloat16Weights(const GemmBlock& block) { MultiplyInTiles<Bfloat16Weights>(block); }
int64_t WidenBfloat16(const GemmBlock& block, Rows to) {
  return WidenPanels<Bfloat16Weights>(block, to);
}

#if RT2_BFLOAT16_DOTS
void MultiplyBfloat16Dots(const GemmBlock& block) { MultiplyInTiles<Bfloat16Dots>(block); }

// Rows are padded with zeros to whole vectors, which completes the last pair.
void NarrowToBfloat16(ConstAnyRows a, int64_t rows, int64_t depth, AnyRows to) {
  for (int64_t row = 0; row < rows; ++row) {
    ForEachVector(depth, [&](int64_t column, int64_t count) RT2_INLINE_LAMBDA {
      StoreNarrowed(LoadSome(a.Row<float>(row) + column, count), to.Row<uint16_t>(row) + column);
    });
  }
}
#endif

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
