// Functions of float32 vectors, right for every input: infinities, NaN and subnormals included.
// Highway's own are not. The polynomials are weighted minimax fits on the ranges stated.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

// Coefficients come lowest power first.
template <class D, class V, class... Rest>
HWY_INLINE V Polynomial(D d, V x, float lowest, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return hn::Set(d, lowest);
  } else {
    return hn::MulAdd(Polynomial(d, x, rest...), x, hn::Set(d, lowest));
  }
}

// max(x, bound) and min(x, bound) for a bound that is not NaN. A NaN in x passes through, as it
// does in the second operand of x86's instructions.
template <class V>
HWY_INLINE V AtLeast(V x, V bound) {
#if HWY_ARCH_X86
  return hn::Max(bound, x);
#else
  return hn::IfThenElse(hn::Lt(x, bound), bound, x);
#endif
}

template <class V>
HWY_INLINE V AtMost(V x, V bound) {
#if HWY_ARCH_X86
  return hn::Min(bound, x);
#else
  return hn::IfThenElse(hn::Gt(x, bound), bound, x);
#endif
}

// A NaN in either operand passes through.
template <class V>
HWY_INLINE V Maximum(V a, V b) {
  return hn::IfThenElse(hn::Eq(b, b), AtLeast(a, b), b);
}

template <class V>
HWY_INLINE V Minimum(V a, V b) {
  return hn::IfThenElse(hn::Eq(b, b), AtMost(a, b), b);
}

namespace math {

// Adding this rounds to an integer, and leaves that integer in the low bits.
inline constexpr float kRounder = 0x1.8p23F;
// The same, but the low bits also hold float's exponent bias.
inline constexpr float kBiasedRounder = kRounder + 127;
inline constexpr float kLog2E = 1.44269504F;
// The first part has so few bits that its product with an exponent is exact.
inline constexpr float kLn2High = 0x1.62e4p-1F;
inline constexpr float kLn2Low = 1.42860677e-6F;

// 2^n, from n + kBiasedRounder with n in [-127, 127]. It is 0 for n = -127.
template <class D, class V>
HWY_INLINE V PowerOfTwo(D d, V biased) {
  return hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), biased)));
}

// 2^fraction on [-1/2, 1/2].
template <class D, class V>
HWY_INLINE V Exp2OfFraction(D d, V fraction) {
  return Polynomial(d, fraction, 1.0F, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151299F,
                    0.00132647261F);
}

// 1 + 2^x. What lies below 1 + 2^-126 does not matter here, and from 2^128 on it is infinite.
template <class D, class V>
HWY_INLINE V OnePlusExp2(D d, V x) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (sizeof(V) == 64) {
    alignas(64) static constexpr float kPowers[32] = {
        // 2^(i / 32)
        1.0F,        1.0218972F,  1.04427373F, 1.06714046F, 1.09050775F, 1.1143868F,  1.13878858F,
        1.1637249F,  1.18920708F, 1.21524739F, 1.24185777F, 1.26905096F, 1.29683959F, 1.32523668F,
        1.35425556F, 1.38390994F, 1.41421354F, 1.44518077F, 1.47682619F, 1.50916445F, 1.54221082F,
        1.5759809F,  1.61049032F, 1.64575553F, 1.68179286F, 1.71861935F, 1.75625217F, 1.79470909F,
        1.8340081F,  1.87416768F, 1.91520655F, 1.95714414F};
    // x is its floor, so many 32nds, and a rest. These instructions take infinities. Subnormals
    // would be slow.
    x = AtLeast(x, hn::Set(d, -126.0F));
    V rest, steps, power;
    asm("vreduceps $0x59, %1, %0" : "=v"(rest.raw) : "v"(x.raw));
    asm("vaddps %{rd-sae%}, %2, %1, %0"
        : "=v"(steps.raw)
        : "v"(x.raw), "v"(hn::Set(d, kRounder / 32).raw));
    power.raw = _mm512_permutex2var_ps(hn::Load(d, kPowers).raw, _mm512_castps_si512(steps.raw),
                                       hn::Load(d, kPowers + 16).raw);
    asm("vscalefps %1, %0, %0" : "+v"(power.raw) : "v"(x.raw));
    return hn::MulAdd(power, Polynomial(d, rest, 1.0F, 0.69312373F, 0.242652764F),
                      hn::Set(d, 1.0F));
  }
#endif
  x = AtMost(AtLeast(x, hn::Set(d, -126.0F)), hn::Set(d, 128.0F));
  const V biased = hn::Add(x, hn::Set(d, kBiasedRounder));
  const V fraction = hn::Sub(x, hn::Sub(biased, hn::Set(d, kBiasedRounder)));
  return hn::MulAdd(Exp2OfFraction(d, fraction), PowerOfTwo(d, biased), hn::Set(d, 1.0F));
}

// Splits x into n ln 2 + r, sets `biased` to n + kBiasedRounder, and returns exp(r) - 1.
template <class D, class V>
HWY_INLINE V ReducedExpm1(D d, V x, V& biased) {
  biased = hn::MulAdd(x, hn::Set(d, kLog2E), hn::Set(d, kBiasedRounder));
  const V n = hn::Sub(biased, hn::Set(d, kBiasedRounder));
  const V r = hn::NegMulAdd(n, hn::Set(d, kLn2Low), hn::NegMulAdd(n, hn::Set(d, kLn2High), x));
  const V tail =
      Polynomial(d, r, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836658012F, 0.00138825097F);
  return hn::MulAdd(hn::Mul(r, r), tail, r);
}

// exp(x) - 1 for |x| <= 88.
template <class D, class V>
HWY_INLINE V BoundedExpm1(D d, V x) {
  V biased;
  const V rest = ReducedExpm1(d, x, biased);
  const V scale = PowerOfTwo(d, biased);
  return hn::MulAdd(rest, scale, hn::Sub(scale, hn::Set(d, 1.0F)));
}

// sin(x + quarter_turns * pi / 2) for |x| <= kMaxReducedAngle.
inline constexpr float kMaxReducedAngle = 12000;
template <class D, class V>
HWY_INLINE V ReducedSin(D d, V x, uint32_t quarter_turns) {
  const hn::RebindToUnsigned<D> du;
  const V rounded = hn::MulAdd(x, hn::Set(d, 0.636619772F), hn::Set(d, kRounder));
  const V n = hn::Sub(rounded, hn::Set(d, kRounder));
  // pi / 2 in parts of 11 bits, whose products with n < 2^13 are exact.
  V r = hn::NegMulAdd(n, hn::Set(d, 0x1.92p0F), x);
  r = hn::NegMulAdd(n, hn::Set(d, 0x1.fb4p-12F), r);
  r = hn::NegMulAdd(n, hn::Set(d, 0x1.444p-24F), r);
  r = hn::NegMulAdd(n, hn::Set(d, 0x1.68c234p-39F), r);
  const V z = hn::Mul(r, r);
  const V sine = hn::Mul(r, Polynomial(d, z, 1.0F, -0.166666538F, 0.00833213143F, -1.95108398e-4F));
  const V cosine = Polynomial(d, z, 1.0F, -0.5F, 0.0416666456F, -0.0013887306F, 2.4431205e-5F);
  const auto quadrant = hn::Add(hn::BitCast(du, rounded), hn::Set(du, quarter_turns));
  const auto odd = hn::RebindMask(d, hn::TestBit(quadrant, hn::Set(du, 1)));
  const V sign = hn::BitCast(d, hn::ShiftLeft<31>(hn::ShiftRight<1>(quadrant)));
  return hn::Xor(hn::IfThenElse(odd, cosine, sine), sign);
}

// Takes the lanes whose angle is too large for ReducedSin from libm.
template <class D, class V>
HWY_INLINE V WithLargeAngles(D d, V x, V reduced, float (*exact)(float)) {
  if (HWY_LIKELY(hn::AllFalse(d, hn::Gt(hn::Abs(x), hn::Set(d, kMaxReducedAngle))))) return reduced;
  float angles[hn::MaxLanes(D())];
  float results[hn::MaxLanes(D())];
  hn::StoreU(x, d, angles);
  hn::StoreU(reduced, d, results);
  for (size_t lane = 0; lane < hn::Lanes(d); ++lane) {
    if (std::fabs(angles[lane]) > kMaxReducedAngle) results[lane] = exact(angles[lane]);
  }
  return hn::LoadU(d, results);
}

}  // namespace math

template <class D, class V>
HWY_INLINE V Exp(D d, V x) {
  x = AtMost(AtLeast(x, hn::Set(d, -104.0F)), hn::Set(d, 89.0F));
  V biased;
  const V rest = math::ReducedExpm1(d, x, biased);
  // 2^n is applied in two halves, as it may be out of range where the result is not.
  const V rounder = hn::Set(d, math::kBiasedRounder);
  const V half = hn::MulAdd(hn::Sub(biased, rounder), hn::Set(d, 0.5F), rounder);
  const V first = math::PowerOfTwo(d, half);
  const V second = math::PowerOfTwo(d, hn::Add(hn::Sub(biased, half), rounder));
  return hn::Mul(hn::MulAdd(rest, first, first), second);
}

// A quicker Exp for x <= 0, as in softmax. Results below 1e-38 become 0.
template <class D, class V>
HWY_INLINE V ExpOfNonPositive(D d, V x) {
  V biased;
  const V rest = math::ReducedExpm1(d, AtLeast(x, hn::Set(d, -88.0F)), biased);
  const V scale = math::PowerOfTwo(d, biased);
  return hn::MulAdd(rest, scale, scale);
}

template <class D, class V>
HWY_INLINE V Expm1(D d, V x) {
  // The sum in BoundedExpm1 turns -0 into 0.
  const V bounded = hn::CopySign(math::BoundedExpm1(d, AtLeast(x, hn::Set(d, -80.0F))), x);
  const auto large = hn::Gt(x, hn::Set(d, 80.0F));
  return hn::AllFalse(d, large) ? bounded : hn::IfThenElse(large, Exp(d, x), bounded);
}

template <class D, class V>
HWY_INLINE V Log(D d, V x) {
  const hn::RebindToSigned<D> di;
  const auto subnormal = hn::Lt(x, hn::Set(d, 0x1p-126F));
  const auto bits = hn::BitCast(di, hn::IfThenElse(subnormal, hn::Mul(x, hn::Set(d, 0x1p23F)), x));
  // x = 2^e (1 + f), with 1 + f between the square roots of 1/2 and of 2.
  const auto power = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(di, hn::Set(d, 0.707106781F))));
  const V f = hn::Sub(hn::BitCast(d, hn::Sub(bits, hn::ShiftLeft<23>(power))), hn::Set(d, 1.0F));
  const V e = hn::Sub(hn::ConvertTo(d, power), hn::IfThenElseZero(subnormal, hn::Set(d, 23.0F)));
  const V tail = Polynomial(d, f, -0.5F, 0.333333313F, -0.250008225F, 0.200012207F, -0.166233271F,
                            0.14201884F, -0.13160637F, 0.127608538F, -0.0763226673F);
  const V low = hn::MulAdd(hn::Mul(f, f), tail, hn::MulAdd(e, hn::Set(d, math::kLn2Low), f));
  V result = hn::MulAdd(e, hn::Set(d, math::kLn2High), low);
  result = hn::IfThenElse(hn::Lt(x, hn::Set(d, INFINITY)), result, x);
  result = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Set(d, -INFINITY), result);
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Set(d, NAN), result);
}

template <class D, class V>
HWY_INLINE V Log1p(D d, V x) {
  const V one = hn::Set(d, 1.0F);
  const V sum = hn::Add(x, one);
  // The ratio undoes the rounding of the sum.
  const V result = hn::Mul(Log(d, sum), hn::Div(x, hn::Sub(sum, one)));
  return hn::IfThenElse(hn::Or(hn::Eq(sum, one), hn::Eq(x, hn::Set(d, INFINITY))), x, result);
}

template <class D, class V>
HWY_INLINE V Sigmoid(D d, V x) {
  const V one = hn::Set(d, 1.0F);
  const V decay = ExpOfNonPositive(d, hn::Or(x, hn::SignBit(d)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), decay, one), hn::Add(one, decay));
}

// x * sigmoid(alpha * x)
template <class D, class V>
HWY_INLINE V Silu(D d, V x, V alpha) {
  return hn::Div(x, math::OnePlusExp2(d, hn::Mul(x, hn::Mul(alpha, hn::Set(d, -math::kLog2E)))));
}

template <class D, class V>
HWY_INLINE V Softplus(D d, V x) {
  return hn::Add(AtLeast(x, hn::Zero(d)), Log1p(d, Exp(d, hn::Or(x, hn::SignBit(d)))));
}

template <class D, class V>
HWY_INLINE V Tanh(D d, V x) {
  const V magnitude = AtMost(hn::Abs(x), hn::Set(d, 10.0F));
  const V growth = math::BoundedExpm1(d, hn::Add(magnitude, magnitude));
  return hn::CopySignToAbs(hn::Div(growth, hn::Add(growth, hn::Set(d, 2.0F))), x);
}

template <class D, class V>
HWY_INLINE V Erf(D d, V x) {
  const V a = AtMost(hn::Abs(x), hn::Set(d, 4.0F));
  // log(erfc(a)) / a on [0, 4].
  const V slope = Polynomial(d, a, -1.12837923F, -0.636616468F, -0.102814406F, 0.019321708F,
                             -2.05705786e-4F, -0.00125175389F, 3.81003134e-4F, -4.07082625e-5F);
  return hn::CopySign(math::BoundedExpm1(d, hn::Mul(a, slope)), x);
}

// Like the formula with erf, it is accurate in absolute terms, not relative, for negative x.
template <class D, class V>
HWY_INLINE V Gelu(D d, V x) {
  const V a = hn::Abs(x);
  // log2 of the normal distribution's tail on [0, 6]. Beyond that the tail counts as 0.
  const V power = Polynomial(d, a, -1.0F, -1.15112185F, -0.459041506F, -0.0530276597F,
                             0.00782349985F, -6.8934029e-4F, 2.3861503e-5F);
  const V biased = hn::Add(power, hn::Set(d, math::kBiasedRounder));
  const V fraction = hn::Sub(power, hn::Sub(biased, hn::Set(d, math::kBiasedRounder)));
  const V mantissa = math::Exp2OfFraction(d, fraction);
  const V tail = hn::IfThenElseZero(hn::Lt(a, hn::Set(d, 6.0F)),
                                    hn::Mul(mantissa, math::PowerOfTwo(d, biased)));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(hn::Set(d, 1.0F), tail)));
}

// x * (1 + tanh(z)) / 2, which is x * sigmoid(2 z), for z = alpha * x + beta * x^3.
template <class D, class V>
HWY_INLINE V GeluTanh(D d, V x, V alpha, V beta) {
  const V scale = hn::Set(d, -2 * math::kLog2E);
  const V slope = hn::MulAdd(hn::Mul(x, x), hn::Mul(beta, scale), hn::Mul(alpha, scale));
  return hn::Div(x, math::OnePlusExp2(d, hn::Mul(x, slope)));
}

template <class D, class V>
HWY_INLINE V Sin(D d, V x) {
  return math::WithLargeAngles(d, x, math::ReducedSin(d, x, 0), sinf);
}

template <class D, class V>
HWY_INLINE V Cos(D d, V x) {
  return math::WithLargeAngles(d, x, math::ReducedSin(d, x, 1), cosf);
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
