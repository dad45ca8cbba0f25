#include "runtime_rt2/executor/byte_range.h"

#include <algorithm>

#include "runtime_rt2/format/limits.h"
#include "runtime_rt2/format/require.h"

namespace rt2 {
namespace {

bool IsModest(int64_t value) { return value >= -kMaxElements && value <= kMaxElements; }

}  // namespace

int64_t ByteCount(DataType dtype, std::span<const int64_t> dims) {
  return CheckedElementCount(dims) * static_cast<int64_t>(SizeOf(dtype));
}

ByteRange RangeOf(const Operand& operand, int64_t base, int64_t offset, int64_t most_elements) {
  const int64_t count = CheckedElementCount(operand.dims, most_elements);
  Require(std::ranges::all_of(operand.strides, IsModest), "strides within the limits");
  if (count == 0) return {};
  const auto size = static_cast<int64_t>(SizeOf(operand.dtype));
  Require(IsModest(base) && IsModest(offset) && (base & (size - 1)) == 0, "aligned views");
  if (operand.encoding != Encoding::kPlain) {
    const auto is_zero = [](int64_t stride) { return stride == 0; };
    Require(base >= 0 && base % kWeightAlignment == 0 && offset == 0 &&
                std::ranges::all_of(operand.strides, is_zero),
            "packed views that are whole and aligned");
    return {base, base + EncodedBytes(operand.encoding, operand.dtype, operand.dims)};
  }
  int64_t lowest = offset, highest = offset;
  for (size_t axis = 0; axis < operand.rank(); ++axis) {
    int64_t reach = 0;
    Require(!__builtin_mul_overflow(operand.dims[axis] - 1, operand.strides[axis], &reach) &&
                IsModest(reach),
            "views within their buffers");
    (reach < 0 ? lowest : highest) += reach;
  }
  Require(base + lowest * size >= 0, "views within their buffers");
  return {base + offset * size, base + (highest + 1) * size};
}

}  // namespace rt2
