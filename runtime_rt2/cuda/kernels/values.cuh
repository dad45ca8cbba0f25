// Elements of any type, held as the CPU's kernels hold them: see HeldAs.
#pragma once

#include <cstring>
#include <type_traits>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/cuda/kernels/floats.cuh"

namespace rt2::cuda {

class Value {
 public:
  template <class T>
  RT2_PORTABLE static Value Of(T held) {
    Value value;
    value.bits_ = 0;
    memcpy(&value.bits_, &held, sizeof held);
    return value;
  }
  template <class T>
  RT2_PORTABLE T as() const {
    T held;
    memcpy(&held, &bits_, sizeof held);
    return held;
  }

 private:
  uint64_t bits_;
};

__device__ inline bool IsShortFloat(DataType dtype) {
  return dtype == DataType::kFloat || dtype == DataType::kFloat16 || dtype == DataType::kBfloat16;
}

// Returns visit(T{}) for a type that is no short float.
template <class Visitor>
__device__ auto VisitOtherType(DataType dtype, Visitor visit) {
  // clang-format off
  switch (dtype) {
    case DataType::kInt64: return visit(int64_t{});
    case DataType::kBool: return visit(Boolean{});
    case DataType::kInt32: return visit(int32_t{});
    case DataType::kInt8: return visit(int8_t{});
    case DataType::kInt16: return visit(int16_t{});
    case DataType::kUint8: return visit(uint8_t{});
    case DataType::kUint16: return visit(uint16_t{});
    case DataType::kUint32: return visit(uint32_t{});
    case DataType::kUint64: return visit(uint64_t{});
    default: return visit(double{});
  }
  // clang-format on
}

// Returns visit(T{}) for the type in which elements of `dtype` are held.
template <class Visitor>
__device__ auto VisitHeldType(DataType dtype, Visitor visit) {
  if (IsShortFloat(dtype)) return visit(float{});
  if (dtype == DataType::kInt64 || dtype == DataType::kUint32) return visit(int64_t{});
  if (dtype == DataType::kUint64) return visit(uint64_t{});
  return dtype == DataType::kDouble ? visit(double{}) : visit(int32_t{});
}

template <class Visitor>
__device__ auto VisitStoredType(DataType dtype, Visitor visit) {
  return IsShortFloat(dtype) ? VisitFloatType(dtype, visit) : VisitOtherType(dtype, visit);
}

template <class T>
inline constexpr bool kIs16BitFloat = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

template <class T>
__device__ Value Held(T element) {
  if constexpr (kIs16BitFloat<T>) {
    return Value::Of(static_cast<float>(element));
  } else {
    return Value::Of(ValueOf(element));
  }
}

template <class T>
__device__ T Stored(Value value) {
  if constexpr (kIs16BitFloat<T>) {
    return Narrowed<T>(value.as<float>());
  } else {
    return ConvertElement<T>(value.as<ValueType<T>>());
  }
}

__device__ inline Value LoadValue(const std::byte* address, DataType dtype) {
  return VisitStoredType(dtype,
                         [&]<class T>(T) { return Held(*reinterpret_cast<const T*>(address)); });
}

__device__ inline void StoreValue(Value value, std::byte* address, DataType dtype) {
  VisitStoredType(dtype, [&]<class T>(T) { *reinterpret_cast<T*>(address) = Stored<T>(value); });
}

// As the instruction Cast does it.
template <class From>
__device__ Value CastTo(DataType dtype, From x) {
  if (IsShortFloat(dtype)) {
    return VisitFloatType(dtype, [&]<class T>(T) {
      return Value::Of(static_cast<float>(static_cast<T>(static_cast<float>(x))));
    });
  }
  if (dtype == DataType::kBool) return Value::Of(int32_t{x != 0});
  return VisitOtherType(dtype, [&]<class T>(T) {
    return Value::Of(ValueOf(ConvertElement<T>(ConvertElement<ValueType<T>>(x))));
  });
}

}  // namespace rt2::cuda
