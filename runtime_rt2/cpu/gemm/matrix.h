// Views of matrices in memory. None owns its data.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "runtime_rt2/base/integers.h"
#include "runtime_rt2/encodings/panels.h"

namespace rt2 {

inline constexpr int64_t kCacheLine = 64;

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

// Rows whose type is known only as the program runs. Their stride and columns count bytes.
template <class Byte>
struct UntypedRows : RowsOf<Byte> {
  template <class T>
  using Element = std::conditional_t<std::is_const_v<Byte>, const T, T>;

  UntypedRows() = default;
  UntypedRows(Byte* first, int64_t bytes) : RowsOf<Byte>{first, bytes} {}
  template <class T>
  UntypedRows(RowsOf<T> rows)
      : RowsOf<Byte>{reinterpret_cast<Byte*>(rows.data), rows.stride * int64_t{sizeof(T)}} {}

  UntypedRows At(int64_t row, int64_t byte) const { return RowsOf<Byte>::At(row, byte); }
  template <class T>
  Element<T>* Row(int64_t index) const {
    return reinterpret_cast<Element<T>*>(this->row(index));
  }
  template <class T>
  RowsOf<Element<T>> As() const {
    return {Row<T>(0), this->stride / int64_t{sizeof(T)}};
  }
};

using AnyRows = UntypedRows<std::byte>;
using ConstAnyRows = UntypedRows<const std::byte>;

template <class T>
const std::byte* BytesOf(const T* data) {
  return reinterpret_cast<const std::byte*>(data);
}

// A matrix of any type and strides. Its fields count bytes.
struct StridedMatrix {
  const std::byte* data = nullptr;
  int64_t element_size = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  // From strides in elements.
  template <class T>
  static StridedMatrix Of(const T* data, int64_t row_stride, int64_t column_stride) {
    constexpr int64_t kSize = sizeof(T);
    return {BytesOf(data), kSize, row_stride * kSize, column_stride * kSize};
  }

  bool has_contiguous_rows() const { return column_stride == element_size; }
  StridedMatrix At(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, element_size, row_stride,
            column_stride};
  }
};

// Panels of float32: see encodings/panels.h.
struct Panels {
  const float* data = nullptr;
  int64_t stride = 0;  // From one panel to the next.

  // From that row of the panel that holds that column.
  Panels At(int64_t row, int64_t column) const {
    return {data + column / kPanelWidth * stride + row * kPanelWidth, stride};
  }
};

// Panels in any encoding.
struct AnyPanels {
  const std::byte* data = nullptr;
  int64_t stride = 0;  // In bytes.

  AnyPanels() = default;
  AnyPanels(const std::byte* first, int64_t bytes) : data(first), stride(bytes) {}
  AnyPanels(Panels floats)
      : data(BytesOf(floats.data)), stride(floats.stride * int64_t{sizeof(float)}) {}

  // From that byte of the panel that holds that column.
  AnyPanels At(int64_t byte, int64_t column) const {
    return {data + column / kPanelWidth * stride + byte, stride};
  }
};

// A stride for rows of so many bytes: an odd number of cache lines, so that neighbouring rows fall
// into different sets of the cache.
constexpr int64_t SpacedStride(int64_t bytes) { return RoundUp(bytes, kCacheLine) | kCacheLine; }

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
