// The C++ type of each DataType, for the kernels that work on one element at a time.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/base/half.h"

// Marks a function that GPU kernels call too.
#ifdef __CUDACC__
#define RT2_PORTABLE __host__ __device__
#else
#define RT2_PORTABLE
#endif

namespace rt2 {

struct Half {
  uint16_t bits;
};
struct Bfloat {
  uint16_t bits;
};
// Not C++'s bool, because a tensor may hold any byte.
struct Boolean {
  uint8_t byte;
};

// The value of an element, in the narrowest type that the kernels compute in.
inline float ValueOf(Half x) { return Float16ToFloat(x.bits); }
inline float ValueOf(Bfloat x) { return Bfloat16ToFloat(x.bits); }
RT2_PORTABLE inline int32_t ValueOf(Boolean x) { return x.byte != 0 ? 1 : 0; }
RT2_PORTABLE inline int64_t ValueOf(uint32_t x) { return x; }
template <class T>
RT2_PORTABLE auto ValueOf(T x) {
  return +x;
}

template <class T>
using ValueType = decltype(ValueOf(T{}));

// The type in which sums of T are kept.
template <class T>
using WideType = std::conditional_t<std::is_floating_point_v<ValueType<T>>, double,
                                    std::conditional_t<std::is_same_v<T, uint64_t>, T, int64_t>>;

// Integers wrap. A float saturates at the ends of an integer type, and NaN becomes 0.
template <class To, class From>
RT2_PORTABLE To ConvertElement(From x) {
  if constexpr (std::is_same_v<To, Half>) {
    return {FloatToFloat16(static_cast<float>(x))};
  } else if constexpr (std::is_same_v<To, Bfloat>) {
    return {FloatToBfloat16(static_cast<float>(x))};
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return {x != 0};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(x)) return 0;
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    return x >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(x);
  } else {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): int8 is a number.
  }
}

template <class T>
ValueType<T> ValueAt(const std::byte* address) {
  return ValueOf(*reinterpret_cast<const T*>(address));
}

template <class T, class Value>
void StoreAt(std::byte* address, Value value) {
  *reinterpret_cast<T*>(address) = ConvertElement<T>(value);
}

// Arithmetic on values. Signed integers wrap, and NaN passes through Larger and Smaller.
template <class T>
RT2_PORTABLE auto Wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(x);
  } else {
    return x;
  }
}
template <class T>
RT2_PORTABLE T Sum(T a, T b) {
  return static_cast<T>(Wrapping(a) + Wrapping(b));
}
template <class T>
RT2_PORTABLE T Product(T a, T b) {
  return static_cast<T>(Wrapping(a) * Wrapping(b));
}
template <class T>
RT2_PORTABLE bool IsNan(T x) {
  if constexpr (std::is_integral_v<T>) {
    return false;
  } else {
    return std::isnan(x);
  }
}
template <class T>
RT2_PORTABLE T Larger(T a, T b) {
  return a > b || IsNan(a) ? a : b;
}
template <class T>
RT2_PORTABLE T Smaller(T a, T b) {
  return a < b || IsNan(a) ? a : b;
}

[[noreturn]] void RejectElementType(DataType dtype);

// Returns visit(T{}) for the element type T of `dtype`.
template <class Visitor>
auto VisitElementType(DataType dtype, Visitor visit) {
  // clang-format off
  switch (dtype) {
    case DataType::kFloat: return visit(float{});
    case DataType::kFloat16: return visit(Half{});
    case DataType::kBfloat16: return visit(Bfloat{});
    case DataType::kDouble: return visit(double{});
    case DataType::kInt8: return visit(int8_t{});
    case DataType::kInt16: return visit(int16_t{});
    case DataType::kInt32: return visit(int32_t{});
    case DataType::kInt64: return visit(int64_t{});
    case DataType::kUint8: return visit(uint8_t{});
    case DataType::kUint16: return visit(uint16_t{});
    case DataType::kUint32: return visit(uint32_t{});
    case DataType::kUint64: return visit(uint64_t{});
    case DataType::kBool: return visit(Boolean{});
    default: RejectElementType(dtype);
  }
  // clang-format on
}

}  // namespace rt2
