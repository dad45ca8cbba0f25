// A step's operand, or a part of one, together with its address.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime_rt2/contracts/operand.h"

namespace rt2::cuda {

using Sizes = std::vector<int64_t>;

// The widest load. Tensor cores need rows that begin at multiples of it.
inline constexpr int64_t kVectorBytes = 16;

struct BoundView {
  std::byte* data = nullptr;
  DataType dtype = DataType::kUndefined;  // As stored.
  Sizes dims;
  Sizes strides;
  bool in_file = false;  // A weight, whose address is on the host: see Context::OnGpu.
  Encoding encoding = Encoding::kPlain;  // If it is not, see Operand::encoding.

  static BoundView Dense(std::byte* data, DataType dtype, Sizes dims);

  explicit operator bool() const { return dtype != DataType::kUndefined; }
  Operand operand() const { return {dtype, dims, strides, encoding}; }
  size_t rank() const { return dims.size(); }
  int64_t count() const { return operand().ElementCount(); }
  int64_t element_size() const { return static_cast<int64_t>(SizeOf(dtype)); }

  // From the lowest element to just past the highest.
  struct Extent {
    std::byte* begin;
    std::byte* end;
  };
  Extent extent() const;
  // The largest power of two, up to 256, at whose multiples all contiguous runs begin.
  uint32_t alignment() const;
  bool HasAlignedRows() const;

  // These pass an absent array on.
  BoundView Sliced(size_t axis, int64_t start, int64_t size) const;
  BoundView Permuted(const std::vector<size_t>& order) const;  // Axis i is the old axis order[i].
  BoundView Split(size_t axis, int64_t outer) const;           // Into `outer` and the rest.
  // With the axes [first, last) as one, if their strides allow it.
  std::optional<BoundView> Merged(size_t first, size_t last) const;
  // For an operand that the format calls rows.
  BoundView AsRows() const { return *Merged(0, rank() - 1); }
};

}  // namespace rt2::cuda
