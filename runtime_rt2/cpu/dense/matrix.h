// The small types that dense kernels pass around.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime_rt2/base/integers.h"

namespace rt2 {

// Contiguous rows that lie `stride` elements apart.
template <class T>
struct RowsOf {
  T* data = nullptr;
  int64_t stride = 0;

  explicit operator bool() const { return data != nullptr; }
  T* row(int64_t index) const { return data + index * stride; }
  // The rows from that element on. Absent rows stay absent.
  RowsOf At(int64_t row, int64_t column) const {
    return {data == nullptr ? nullptr : data + row * stride + column, stride};
  }
  operator RowsOf<const T>() const { return {data, stride}; }
};

using Rows = RowsOf<float>;
using ConstRows = RowsOf<const float>;

struct StridedMatrix {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  StridedMatrix At(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// Asks for a cache line that is about to be written, which another core may hold.
inline void PrefetchToWrite(const void* address) {
#ifdef __x86_64__
  asm("prefetchw (%0)" : : "r"(address));  // Compilers emit it only under a flag. Old CPUs skip it.
#else
  __builtin_prefetch(address, 1);
#endif
}

// Part `index` of [0, count) when that is cut, at multiples of `unit`, into nearly equal parts.
inline Range PartOf(int64_t count, int64_t parts, int64_t index, int64_t unit = 1) {
  const int64_t units = DivideUp(count, unit);
  const auto start = [&](int64_t part) {
    return std::min(count, (units / parts * part + std::min(part, units % parts)) * unit);
  };
  return {start(index), start(index + 1)};
}

}  // namespace rt2
