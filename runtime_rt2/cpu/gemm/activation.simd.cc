#include <cstdint>

#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/simd/math-inl.h"
#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

constexpr int kChains = 4;

template <ActivationKind kKind>
HWY_INLINE Floats Activated(Floats x, Floats alpha, Floats beta) {
  using enum ActivationKind;
  if constexpr (kKind == kClamp) return Clamped(x, alpha, beta);
  if constexpr (kKind == kLeakyRelu) return hn::IfThenElse(hn::Lt(x, Splat(0)), x * alpha, x);
  if constexpr (kKind == kSigmoid) return Sigmoid(kFloats, x);
  if constexpr (kKind == kTanh) return Tanh(kFloats, x);
  if constexpr (kKind == kSilu) return Silu(kFloats, x, alpha);
  if constexpr (kKind == kGelu) return Gelu(kFloats, x);
  if constexpr (kKind == kGeluTanh) return GeluTanh(kFloats, x, alpha, beta);
  const Floats gate = Clamped(hn::MulAdd(x, alpha, beta), Splat(0), Splat(1));
  return kKind == kHardSwish ? x * gate : gate;
}

template <ActivationKind kKind>
RT2_INTERLEAVED void ActivateRows(const Activation& activation, int64_t rows, int64_t columns,
                                  Rows y) {
  const Floats alpha = Splat(activation.alpha);
  const Floats beta = Splat(activation.beta);
  for (int64_t r = 0; r < rows; ++r) {
    float* row = y.row(r);
    int64_t rest = columns;
    for (; rest >= kChains * kLanes; rest -= kChains * kLanes, row += kChains * kLanes) {
      Floats values[kChains];
      RT2_UNROLL
      for (int v = 0; v < kChains; ++v)
        values[v] = Activated<kKind>(LoadFloats(row + v * kLanes), alpha, beta);
      RT2_UNROLL
      for (int v = 0; v < kChains; ++v) StoreFloats(values[v], row + v * kLanes);
    }
    ForEachVector(rest, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
      StoreSome(Activated<kKind>(LoadSome(row + i, count), alpha, beta), row + i, count);
    });
  }
}

void Activate(const Activation& activation, int64_t rows, int64_t columns, Rows y) {
  using enum ActivationKind;
  static constexpr decltype(&Activate) kByKind[] = {
      ActivateRows<kClamp>,    ActivateRows<kLeakyRelu>,   ActivateRows<kSigmoid>,
      ActivateRows<kTanh>,     ActivateRows<kSilu>,        ActivateRows<kGelu>,
      ActivateRows<kGeluTanh>, ActivateRows<kHardSigmoid>, ActivateRows<kHardSwish>};
  if (activation.kind == kNone) return;
  if (y.stride == columns) {
    columns *= rows;
    rows = 1;
  }
  kByKind[static_cast<int>(activation.kind) - 1](activation, rows, columns, y);
}

}  // namespace

const ActivationKernels kActivationKernels = {Activate};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
