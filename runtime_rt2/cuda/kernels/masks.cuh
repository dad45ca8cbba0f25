// Attention's masks, as kernels read them.
#pragma once

#include <algorithm>

#include "runtime_rt2/cuda/kernels/kernels.h"

namespace rt2::cuda {

// An array [batch, heads, tokens, columns] of any strides. It may be absent.
struct Heads {
  std::byte* data = nullptr;
  DataType dtype = DataType::kUndefined;
  int64_t strides[4] = {};

  Heads() = default;
  explicit Heads(const BoundView& array) : data(array.data), dtype(array.dtype) {
    std::ranges::copy(array.strides, strides);
  }

  __device__ explicit operator bool() const { return data != nullptr; }
  // In elements.
  __device__ int64_t Offset(int64_t batch, int64_t head, int64_t token) const {
    return batch * strides[0] + head * strides[1] + token * strides[2];
  }
  template <class T>
  __device__ T* Row(int64_t batch, int64_t head, int64_t token) const {
    return reinterpret_cast<T*>(data) + Offset(batch, head, token);
  }
};

struct Masks {
  float scale;
  float fill;
  bool guard_nan;
  Heads bias;
  Heads keep;

  explicit Masks(const Masking& masking)
      : scale(masking.scale),
        fill(masking.fill),
        guard_nan(masking.guard_nan),
        bias(masking.bias),
        keep(masking.keep) {}

  __device__ float Score(float product, bool kept, float added) const {
    return (kept ? scale * product : fill) + added;
  }
};

}  // namespace rt2::cuda
