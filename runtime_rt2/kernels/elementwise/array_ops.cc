#include "runtime_rt2/kernels/elementwise/array_ops.h"

#include <cmath>
#include <numbers>
#include <type_traits>
#include <utility>

#include "runtime_rt2/format/elementwise_generated.h"
#include "runtime_rt2/kernels/element.h"

namespace rt2 {
namespace {

using Op = fb::ScalarOp;

// Blocks of a fixed size let the compiler vectorise the loop.
template <class Function, class... Operands>
struct Mapper {
  using Result = std::invoke_result_t<Function, Operands...>;

  static void MapBlock(Result* result, const Operands*... operands) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (size_t i = 0; i < kArrayBlock; ++i) result[i] = Function{}(operands[i]...);
  }

  template <size_t... kIndex>
  static void Map(const ArrayRef* operands, void* result, size_t count,
                  std::index_sequence<kIndex...>) {
    const ArrayRef sources[] = {operands[kIndex]...};
    for (size_t first = 0; first < count; first += kArrayBlock) {
      MapBlock(static_cast<Result*>(result) + first,
               sources[kIndex].template at<Operands>(first)...);
    }
  }
};

template <class... Operands, class Function>
ArrayOp Mapping(Function) {
  return [](const ArrayRef* operands, void* result, size_t count) {
    Mapper<Function, Operands...>::Map(operands, result, count,
                                       std::index_sequence_for<Operands...>());
  };
}

template <class T>
T Negated(T x) {
  return static_cast<T>(-Wrapping(x));
}

template <class T>
bool IsNegative(T x) {
  return std::is_signed_v<T> && x < T{};
}

template <class T>
bool IsMinusOne(T x) {
  return std::is_signed_v<T> && x == static_cast<T>(-1);
}

template <class T>
T TruncatedRemainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == 0 || IsMinusOne(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
T FlooredRemainder(T a, T b) {
  const T remainder = TruncatedRemainder(a, b);
  return remainder != 0 && IsNegative(remainder) != IsNegative(b) ? remainder + b : remainder;
}

template <class T>
T IntegerPower(T base, T exponent) {
  if (IsNegative(exponent) && base != 1 && !IsMinusOne(base)) return 0;
  T power = 1;
  for (auto bits = Wrapping(exponent); bits != 0; bits >>= 1U, base = Product(base, base)) {
    if ((bits & 1U) != 0) power = Product(power, base);
  }
  return power;
}

template <class T>
T ShiftedLeft(T x, T count) {
  return Wrapping(count) < 8 * sizeof(T) ? static_cast<T>(Wrapping(x) << Wrapping(count)) : 0;
}

template <class T>
T ShiftedRight(T x, T count) {
  if (Wrapping(count) < 8 * sizeof(T)) return x >> count;
  return IsNegative(x) ? static_cast<T>(-1) : 0;
}

double Logistic(double x) {
  return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
}

// clang-format off
template <class T>
ArrayOp FindNumberOp(Op op) {
  switch (op) {
    case Op::Select: return Mapping<int32_t, T, T>([](int32_t a, T b, T c) { return a != 0 ? b : c; });
    case Op::Add: return Mapping<T, T>([](T a, T b) { return Sum(a, b); });
    case Op::Sub: return Mapping<T, T>([](T a, T b) { return static_cast<T>(Wrapping(a) - Wrapping(b)); });
    case Op::Mul: return Mapping<T, T>([](T a, T b) { return Product(a, b); });
    case Op::Min: return Mapping<T, T>([](T a, T b) { return Smaller(a, b); });
    case Op::Max: return Mapping<T, T>([](T a, T b) { return Larger(a, b); });
    case Op::Neg: return Mapping<T>([](T a) { return Negated(a); });
    case Op::Sign: return Mapping<T>([](T a) { return IsNegative(a) ? static_cast<T>(-1) : a > 0 ? T{1} : a; });
    case Op::Relu: return Mapping<T>([](T a) { return IsNegative(a) ? T{} : a; });
    case Op::Equal: return Mapping<T, T>([](T a, T b) -> int32_t { return a == b; });
    case Op::NotEqual: return Mapping<T, T>([](T a, T b) -> int32_t { return a != b; });
    case Op::Less: return Mapping<T, T>([](T a, T b) -> int32_t { return a < b; });
    case Op::LessOrEqual: return Mapping<T, T>([](T a, T b) -> int32_t { return a <= b; });
    default: return nullptr;
  }
}

template <class T>
ArrayOp FindIntegerOp(Op op) {
  switch (op) {
    case Op::Div: return Mapping<T, T>([](T a, T b) { return b == 0 ? T{} : IsMinusOne(b) ? Negated(a) : a / b; });
    case Op::Mod: return Mapping<T, T>([](T a, T b) { return FlooredRemainder(a, b); });
    case Op::Fmod: return Mapping<T, T>([](T a, T b) { return TruncatedRemainder(a, b); });
    case Op::Pow: return Mapping<T, T>([](T a, T b) { return IntegerPower(a, b); });
    case Op::Abs: return Mapping<T>([](T a) { return IsNegative(a) ? Negated(a) : a; });
    case Op::And: return Mapping<T, T>([](T a, T b) { return a & b; });
    case Op::Or: return Mapping<T, T>([](T a, T b) { return a | b; });
    case Op::Xor: return Mapping<T, T>([](T a, T b) { return a ^ b; });
    case Op::Not: return Mapping<T>([](T a) { return ~a; });
    case Op::ShiftLeft: return Mapping<T, T>([](T a, T b) { return ShiftedLeft(a, b); });
    case Op::ShiftRight: return Mapping<T, T>([](T a, T b) { return ShiftedRight(a, b); });
    default: return FindNumberOp<T>(op);
  }
}

// What float32 has no vector form of.
template <class T>
ArrayOp FindLibraryOp(Op op) {
  switch (op) {
    case Op::Mod: return Mapping<T, T>([](T a, T b) { return FlooredRemainder(a, b); });
    case Op::Fmod: return Mapping<T, T>([](T a, T b) { return TruncatedRemainder(a, b); });
    case Op::Pow: return Mapping<T, T>([](T a, T b) { return std::pow(a, b); });
    case Op::Atan2: return Mapping<T, T>([](T a, T b) { return std::atan2(a, b); });
    case Op::Tan: return Mapping<T>([](T a) { return std::tan(a); });
    case Op::Asin: return Mapping<T>([](T a) { return std::asin(a); });
    case Op::Acos: return Mapping<T>([](T a) { return std::acos(a); });
    case Op::Atan: return Mapping<T>([](T a) { return std::atan(a); });
    case Op::Sinh: return Mapping<T>([](T a) { return std::sinh(a); });
    case Op::Cosh: return Mapping<T>([](T a) { return std::cosh(a); });
    case Op::Asinh: return Mapping<T>([](T a) { return std::asinh(a); });
    case Op::Acosh: return Mapping<T>([](T a) { return std::acosh(a); });
    case Op::Atanh: return Mapping<T>([](T a) { return std::atanh(a); });
    default: return nullptr;
  }
}

ArrayOp FindDoubleOp(Op op) {
  using T = double;
  switch (op) {
    case Op::Div: return Mapping<T, T>([](T a, T b) { return a / b; });
    case Op::Abs: return Mapping<T>([](T a) { return std::fabs(a); });
    case Op::Floor: return Mapping<T>([](T a) { return std::floor(a); });
    case Op::Ceil: return Mapping<T>([](T a) { return std::ceil(a); });
    case Op::Round: return Mapping<T>([](T a) { return std::nearbyint(a); });
    case Op::Sqrt: return Mapping<T>([](T a) { return std::sqrt(a); });
    case Op::Reciprocal: return Mapping<T>([](T a) { return 1 / a; });
    case Op::Exp: return Mapping<T>([](T a) { return std::exp(a); });
    case Op::Expm1: return Mapping<T>([](T a) { return std::expm1(a); });
    case Op::Log: return Mapping<T>([](T a) { return std::log(a); });
    case Op::Log1p: return Mapping<T>([](T a) { return std::log1p(a); });
    case Op::Erf: return Mapping<T>([](T a) { return std::erf(a); });
    case Op::Sigmoid: return Mapping<T>([](T a) { return Logistic(a); });
    case Op::Tanh: return Mapping<T>([](T a) { return std::tanh(a); });
    case Op::Sin: return Mapping<T>([](T a) { return std::sin(a); });
    case Op::Cos: return Mapping<T>([](T a) { return std::cos(a); });
    case Op::Gelu: return Mapping<T>([](T a) { return a * std::erfc(-a / std::numbers::sqrt2) / 2; });
    case Op::GeluTanh: return Mapping<T>([](T a) { return a * Logistic(std::sqrt(8 / std::numbers::pi) * (a + 0.044715 * a * a * a)); });
    case Op::Silu: return Mapping<T>([](T a) { return a * Logistic(a); });
    case Op::Softplus: return Mapping<T>([](T a) { return Larger(a, 0.0) + std::log1p(std::exp(-std::fabs(a))); });
    default: break;
  }
  const ArrayOp library_op = FindLibraryOp<T>(op);
  return library_op != nullptr ? library_op : FindNumberOp<T>(op);
}
// clang-format on

template <class From, class To>
ArrayOp Conversion() {
  constexpr bool kFromHeld = std::is_same_v<From, ValueType<From>>;
  constexpr bool kToHeld = std::is_same_v<To, ValueType<To>>;
  if constexpr ((kFromHeld && (kToHeld || std::is_same_v<To, Boolean>)) ||
                std::is_same_v<From, ValueType<To>> || std::is_same_v<To, ValueType<From>>) {
    return Mapping<From>([](From x) { return ConvertElement<To>(ValueOf(x)); });
  } else {
    return nullptr;
  }
}

}  // namespace

DataType HeldAs(DataType dtype) {
  if (dtype == DataType::kUint32) return DataType::kInt64;
  if (SizeOf(dtype) >= 4) return dtype;
  return IsFloat(dtype) ? DataType::kFloat : DataType::kInt32;
}

ArrayOp FindArrayOp(Op op, DataType held) {
  if (held == DataType::kDouble) return FindDoubleOp(op);
  if (held == DataType::kInt32) return FindIntegerOp<int32_t>(op);
  if (held == DataType::kInt64) return FindIntegerOp<int64_t>(op);
  if (held == DataType::kUint64) return FindIntegerOp<uint64_t>(op);
  const ArrayOp vector_op = RT2_DISPATCH(kVectorArrayOps).find_float_op(op);
  return vector_op != nullptr ? vector_op : FindLibraryOp<float>(op);
}

ArrayOp FindConversion(DataType from, DataType to) {
  if (const ArrayOp vector_op = RT2_DISPATCH(kVectorArrayOps).find_conversion(from, to)) {
    return vector_op;
  }
  return VisitElementType(from, [to]<class From>(From) {
    return VisitElementType(to, []<class To>(To) { return Conversion<From, To>(); });
  });
}

}  // namespace rt2
