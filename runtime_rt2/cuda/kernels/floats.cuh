// Floats of 16 or 32 bits, whose type is known only at run time. These kernels wait for memory, so
// the branch costs nothing, and it saves compiling each of them for every mixture of types.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "runtime_rt2/cuda/base/bound_view.h"
#include "runtime_rt2/encodings/bfloat16.h"

namespace rt2::cuda {

// Returns visit(T{}) for the type of the elements.
template <class Visitor>
__device__ auto VisitFloatType(DataType dtype, Visitor visit) {
  if (dtype == DataType::kFloat16) return visit(__half{});
  if (dtype == DataType::kBfloat16) return visit(__nv_bfloat16{});
  return visit(float{});
}

// As FactorAsBfloat16, it keeps a finite number finite in bfloat16. A Cast has rounded before.
template <class T>
__device__ T Narrowed(float value) {
  if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    if (isfinite(value)) value = fminf(fmaxf(value, -kLargestBfloat16), kLargestBfloat16);
  }
  return static_cast<T>(value);
}

__device__ inline float LoadFloat(const std::byte* data, DataType dtype, int64_t index = 0) {
  return VisitFloatType(dtype, [&]<class T>(T) {
    return static_cast<float>(reinterpret_cast<const T*>(data)[index]);
  });
}

__device__ inline void StoreFloat(float value, std::byte* data, DataType dtype, int64_t index = 0) {
  VisitFloatType(dtype,
                 [&]<class T>(T) { reinterpret_cast<T*>(data)[index] = Narrowed<T>(value); });
}

// What one thread takes at a time: a full vector of 16-bit floats.
inline constexpr int kOctet = 8;

template <class T>
struct alignas(kVectorBytes) OctetOf {
  T items[kOctet];

  __device__ T& operator[](int i) { return items[i]; }
  __device__ const T& operator[](int i) const { return items[i]; }
};
using Octet = OctetOf<float>;

template <class Body>
__device__ void ForOctet(Body body) {
#pragma unroll
  for (int i = 0; i < kOctet; ++i) body(i);
}

// Rows with contiguous columns. It may be absent.
struct FloatRows {
  std::byte* data = nullptr;
  int64_t stride = 0;
  DataType dtype = DataType::kUndefined;

  FloatRows() = default;
  explicit FloatRows(const BoundView& rows)
      : data(rows.data), stride(rows ? rows.strides[0] : 0), dtype(rows.dtype) {}

  __device__ explicit operator bool() const { return data != nullptr; }

  // `count` is the number of columns that are left. Past them, the result is 0.
  __device__ Octet Load(int64_t row, int64_t column, int64_t count) const {
    Octet octet;
    VisitFloatType(dtype, [&]<class T>(T) {
      const T* first = reinterpret_cast<const T*>(data) + row * stride + column;
      if (IsWhole(first, count)) {
        const auto stored = *reinterpret_cast<const OctetOf<T>*>(first);
        ForOctet([&](int i) { octet[i] = static_cast<float>(stored[i]); });
      } else {
        ForOctet([&](int i) { octet[i] = i < count ? static_cast<float>(first[i]) : 0; });
      }
    });
    return octet;
  }

  __device__ void Store(const Octet& octet, int64_t row, int64_t column, int64_t count) const {
    VisitFloatType(dtype, [&]<class T>(T) {
      T* first = reinterpret_cast<T*>(data) + row * stride + column;
      OctetOf<T> stored;
      ForOctet([&](int i) { stored[i] = Narrowed<T>(octet[i]); });
      if (IsWhole(first, count)) {
        *reinterpret_cast<OctetOf<T>*>(first) = stored;
      } else {
        ForOctet([&](int i) {
          if (i < count) first[i] = stored[i];
        });
      }
    });
  }

 private:
  __device__ static bool IsWhole(const void* first, int64_t count) {
    return count >= kOctet && reinterpret_cast<uintptr_t>(first) % kVectorBytes == 0;
  }
};

}  // namespace rt2::cuda
