// What each instruction of an element-wise program computes, on every device.
//
// A With...Op function returns use(Taking<Operands...>(), function) for the op's function of single
// values held as T, or use() if there is none.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <type_traits>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/format/elementwise_generated.h"

namespace rt2 {

constexpr bool IsComparison(fb::ScalarOp op) {
  using enum fb::ScalarOp;
  return op >= Equal && op <= LessOrEqual;
}

constexpr bool IsBinary(fb::ScalarOp op) {
  using enum fb::ScalarOp;
  return (op >= Add && op <= Max) || (op >= Equal && op <= ShiftRight && op != Not);
}

constexpr bool TakesBool(fb::ScalarOp op) {
  using enum fb::ScalarOp;
  return op == Min || op == Max || (op >= And && op <= Xor);
}

template <class... Operands>
struct Taking {};

template <class T>
RT2_PORTABLE T Negated(T x) {
  return static_cast<T>(-Wrapping(x));
}

template <class T>
RT2_PORTABLE bool IsNegative(T x) {
  return std::is_signed_v<T> && x < T{};
}

template <class T>
RT2_PORTABLE bool IsMinusOne(T x) {
  return std::is_signed_v<T> && x == static_cast<T>(-1);
}

template <class T>
RT2_PORTABLE T TruncatedRemainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 || IsMinusOne(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
RT2_PORTABLE T FlooredRemainder(T a, T b) {
  const T remainder = TruncatedRemainder(a, b);
  return remainder != 0 && IsNegative(remainder) != IsNegative(b) ? remainder + b : remainder;
}

template <class T>
RT2_PORTABLE T IntegerPower(T base, T exponent) {
  if (IsNegative(exponent) && base != 1 && !IsMinusOne(base)) return 0;
  T power = 1;
  for (auto bits = Wrapping(exponent); bits != 0; bits >>= 1U, base = Product(base, base)) {
    if ((bits & 1U) != 0) power = Product(power, base);
  }
  return power;
}

template <class T>
RT2_PORTABLE T ShiftedLeft(T x, T count) {
  return Wrapping(count) < 8 * sizeof(T) ? static_cast<T>(Wrapping(x) << Wrapping(count)) : 0;
}

template <class T>
RT2_PORTABLE T ShiftedRight(T x, T count) {
  if (Wrapping(count) < 8 * sizeof(T)) return x >> count;
  return IsNegative(x) ? static_cast<T>(-1) : 0;
}

template <class T>
RT2_PORTABLE T Logistic(T x) {
  const T decay = std::exp(-std::fabs(x));
  return (x < 0 ? decay : 1) / (1 + decay);
}

template <class T>
RT2_PORTABLE T Gelu(T x) {
  return T(0.5) * x * (1 + std::erf(x * T(std::numbers::sqrt2 / 2)));
}

// The usual alpha and beta of GeluTanh: sqrt(2 / pi), and 0.044715 times that.
inline constexpr double kGeluTanhLinear = 0.7978845608028654;
inline constexpr double kGeluTanhCubic = 0.044715 * kGeluTanhLinear;

// x * (1 + tanh(alpha * x + beta * x^3)) / 2
template <class T>
RT2_PORTABLE T GeluTanh(T x, T alpha, T beta) {
  return x / (1 + std::exp(-2 * x * (alpha + beta * x * x)));
}

// clang-format off
template <class T, class Use>
RT2_PORTABLE auto WithNumberOp(fb::ScalarOp op, Use use) {
  using Op = fb::ScalarOp;
  switch (op) {
    case Op::Select: return use(Taking<int32_t, T, T>(), [](int32_t a, T b, T c) { return a != 0 ? b : c; });
    case Op::Add: return use(Taking<T, T>(), [](T a, T b) { return Sum(a, b); });
    case Op::Sub: return use(Taking<T, T>(), [](T a, T b) { return static_cast<T>(Wrapping(a) - Wrapping(b)); });
    case Op::Mul: return use(Taking<T, T>(), [](T a, T b) { return Product(a, b); });
    case Op::Min: return use(Taking<T, T>(), [](T a, T b) { return Smaller(a, b); });
    case Op::Max: return use(Taking<T, T>(), [](T a, T b) { return Larger(a, b); });
    case Op::Neg: return use(Taking<T>(), [](T a) { return Negated(a); });
    case Op::Sign: return use(Taking<T>(), [](T a) { return IsNegative(a) ? static_cast<T>(-1) : a > 0 ? T{1} : a; });
    case Op::Relu: return use(Taking<T>(), [](T a) { return IsNegative(a) ? T{} : a; });
    case Op::Equal: return use(Taking<T, T>(), [](T a, T b) -> int32_t { return a == b; });
    case Op::NotEqual: return use(Taking<T, T>(), [](T a, T b) -> int32_t { return a != b; });
    case Op::Less: return use(Taking<T, T>(), [](T a, T b) -> int32_t { return a < b; });
    case Op::LessOrEqual: return use(Taking<T, T>(), [](T a, T b) -> int32_t { return a <= b; });
    default: return use();
  }
}

template <class T, class Use>
RT2_PORTABLE auto WithIntegerOp(fb::ScalarOp op, Use use) {
  using Op = fb::ScalarOp;
  switch (op) {
    case Op::Div: return use(Taking<T, T>(), [](T a, T b) { return b == 0 ? T{} : IsMinusOne(b) ? Negated(a) : a / b; });
    case Op::Mod: return use(Taking<T, T>(), [](T a, T b) { return FlooredRemainder(a, b); });
    case Op::Fmod: return use(Taking<T, T>(), [](T a, T b) { return TruncatedRemainder(a, b); });
    case Op::Pow: return use(Taking<T, T>(), [](T a, T b) { return IntegerPower(a, b); });
    case Op::Abs: return use(Taking<T>(), [](T a) { return IsNegative(a) ? Negated(a) : a; });
    case Op::And: return use(Taking<T, T>(), [](T a, T b) { return a & b; });
    case Op::Or: return use(Taking<T, T>(), [](T a, T b) { return a | b; });
    case Op::Xor: return use(Taking<T, T>(), [](T a, T b) { return a ^ b; });
    case Op::Not: return use(Taking<T>(), [](T a) { return ~a; });
    case Op::ShiftLeft: return use(Taking<T, T>(), [](T a, T b) { return ShiftedLeft(a, b); });
    case Op::ShiftRight: return use(Taking<T, T>(), [](T a, T b) { return ShiftedRight(a, b); });
    default: return WithNumberOp<T>(op, use);
  }
}

// What float32 has no vector form of on a CPU.
template <class T, class Use, class Otherwise>
RT2_PORTABLE auto WithLibraryOp(fb::ScalarOp op, Use use, Otherwise otherwise) {
  using Op = fb::ScalarOp;
  switch (op) {
    case Op::Mod: return use(Taking<T, T>(), [](T a, T b) { return FlooredRemainder(a, b); });
    case Op::Fmod: return use(Taking<T, T>(), [](T a, T b) { return TruncatedRemainder(a, b); });
    case Op::Pow: return use(Taking<T, T>(), [](T a, T b) { return std::pow(a, b); });
    case Op::Tan: return use(Taking<T>(), [](T a) { return std::tan(a); });
    case Op::Asin: return use(Taking<T>(), [](T a) { return std::asin(a); });
    case Op::Acos: return use(Taking<T>(), [](T a) { return std::acos(a); });
    case Op::Atan: return use(Taking<T>(), [](T a) { return std::atan(a); });
    case Op::Sinh: return use(Taking<T>(), [](T a) { return std::sinh(a); });
    case Op::Cosh: return use(Taking<T>(), [](T a) { return std::cosh(a); });
    case Op::Asinh: return use(Taking<T>(), [](T a) { return std::asinh(a); });
    case Op::Acosh: return use(Taking<T>(), [](T a) { return std::acosh(a); });
    case Op::Atanh: return use(Taking<T>(), [](T a) { return std::atanh(a); });
    default: return otherwise();
  }
}

template <class T, class Use>
RT2_PORTABLE auto WithFloatOp(fb::ScalarOp op, Use use) {
  using Op = fb::ScalarOp;
  switch (op) {
    case Op::Div: return use(Taking<T, T>(), [](T a, T b) { return a / b; });
    case Op::Abs: return use(Taking<T>(), [](T a) { return std::fabs(a); });
    case Op::Floor: return use(Taking<T>(), [](T a) { return std::floor(a); });
    case Op::Ceil: return use(Taking<T>(), [](T a) { return std::ceil(a); });
    case Op::Round: return use(Taking<T>(), [](T a) { return std::nearbyint(a); });
    case Op::Sqrt: return use(Taking<T>(), [](T a) { return std::sqrt(a); });
    case Op::Exp: return use(Taking<T>(), [](T a) { return std::exp(a); });
    case Op::Expm1: return use(Taking<T>(), [](T a) { return std::expm1(a); });
    case Op::Log: return use(Taking<T>(), [](T a) { return std::log(a); });
    case Op::Log1p: return use(Taking<T>(), [](T a) { return std::log1p(a); });
    case Op::Erf: return use(Taking<T>(), [](T a) { return std::erf(a); });
    case Op::Sigmoid: return use(Taking<T>(), [](T a) { return Logistic(a); });
    case Op::Tanh: return use(Taking<T>(), [](T a) { return std::tanh(a); });
    case Op::Sin: return use(Taking<T>(), [](T a) { return std::sin(a); });
    case Op::Cos: return use(Taking<T>(), [](T a) { return std::cos(a); });
    case Op::Gelu: return use(Taking<T>(), [](T a) { return Gelu(a); });
    case Op::GeluTanh: return use(Taking<T>(), [](T a) { return GeluTanh(a, T(kGeluTanhLinear), T(kGeluTanhCubic)); });
    case Op::Softplus: return use(Taking<T>(), [](T a) { return Larger(a, T{}) + std::log1p(std::exp(-std::fabs(a))); });
    default: return WithLibraryOp<T>(op, use, [&] { return WithNumberOp<T>(op, use); });
  }
}
// clang-format on

}  // namespace rt2
