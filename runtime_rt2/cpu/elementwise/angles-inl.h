// The inverse trigonometric functions of float32 vectors, in the manner of simd/math-inl.h.
#pragma once

#include "runtime_rt2/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace math {

// pi / 2 is the sum of these.
inline constexpr float kRightAngle = 1.57079637F;
inline constexpr float kRightAngleRest = -4.37113883e-8F;

template <class D, class V>
HWY_INLINE V RightAngleLess(D d, V angle) {
  return hn::Sub(hn::Set(d, kRightAngle), hn::Sub(angle, hn::Set(d, kRightAngleRest)));
}

// asin(|x|) up to 1/2, and acos(|x|) from there on, which is where `far` holds.
template <class D, class V>
HWY_INLINE V ReducedAsin(D d, V x, hn::Mask<D> far) {
  const V a = hn::Abs(x);
  const V z =
      hn::IfThenElse(far, hn::Mul(hn::Sub(hn::Set(d, 1.0F), a), hn::Set(d, 0.5F)), hn::Mul(a, a));
  const V sine = hn::IfThenElse(far, hn::Sqrt(z), a);
  // (asin(s) - s) / s^3 for z = s^2 on [0, 1/4].
  const V tail =
      Polynomial(d, z, 0.166667536F, 0.0749524161F, 0.0454771034F, 0.024147572F, 0.0422186181F);
  const V angle = hn::MulAdd(hn::Mul(sine, z), tail, sine);
  return hn::IfThenElse(far, hn::Add(angle, angle), angle);
}

}  // namespace math

template <class D, class V>
HWY_INLINE V Asin(D d, V x) {
  const auto far = hn::Gt(hn::Abs(x), hn::Set(d, 0.5F));
  const V angle = math::ReducedAsin(d, x, far);
  return hn::CopySign(hn::IfThenElse(far, math::RightAngleLess(d, angle), angle), x);
}

template <class D, class V>
HWY_INLINE V Acos(D d, V x) {
  const auto far = hn::Gt(hn::Abs(x), hn::Set(d, 0.5F));
  const V angle = math::ReducedAsin(d, x, far);
  const V half_rest = math::RightAngleLess(d, hn::Mul(angle, hn::Set(d, 0.5F)));
  const V if_far = hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Add(half_rest, half_rest), angle);
  return hn::IfThenElse(far, if_far, math::RightAngleLess(d, hn::CopySign(angle, x)));
}

template <class D, class V>
HWY_INLINE V Atan(D d, V x) {
  const V a = hn::Abs(x), one = hn::Set(d, 1.0F);
  const auto far = hn::Gt(a, one);
  const V t = hn::IfThenElse(far, hn::Div(one, a), a);
  const V z = hn::Mul(t, t);
  // (atan(t) - t) / t^3 for z = t^2 on [0, 1].
  const V tail = Polynomial(d, z, -0.333331674F, 0.199941367F, -0.142142087F, 0.10678938F,
                            -0.0758057311F, 0.0435534716F, -0.0165811386F, 0.00297457841F);
  const V angle = hn::MulAdd(hn::Mul(t, z), tail, t);
  return hn::CopySign(hn::IfThenElse(far, math::RightAngleLess(d, angle), angle), x);
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
