#include "runtime_rt2/contracts/operand.h"

#include <algorithm>

#include "runtime_rt2/base/error.h"

namespace rt2 {

int64_t Operand::ElementCount() const {
  int64_t count = 1;
  for (const int64_t size : dims) count *= size;
  return count;
}

bool Operand::IsDense() const {
  int64_t expected = 1;
  bool dense = true;
  for (size_t axis = rank(); axis-- > 0;) {
    dense = dense && (dims[axis] == 1 || strides[axis] == expected);
    expected *= dims[axis];
  }
  return dense || expected == 0;
}

Range Operand::Extent() const {
  if (ElementCount() == 0) return {};
  if (encoding != Encoding::kPlain) return {0, EncodedBytes(encoding, dtype, dims)};
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  Range extent = {0, size};
  for (size_t axis = 0; axis < rank(); ++axis) {
    const int64_t reach = (dims[axis] - 1) * strides[axis] * size;
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

bool SameDims(const Operand& a, const Operand& b) { return std::ranges::equal(a.dims, b.dims); }

int64_t CheckedElementCount(std::span<const int64_t> dims, int64_t limit) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : dims) {
    if (size < 0)
      throw Error(Code::kInvalidInput, "the shape [{}] has a negative size", Join(dims));
    empty = empty || size == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > limit) {
      throw Error(Code::kLimitExceeded, "the shape [{}] is beyond the limit of {} elements",
                  Join(dims), limit);
    }
  }
  return empty ? 0 : count;
}

int64_t BatchOffset(const Operand& operand, int64_t batch) {
  int64_t offset = 0;
  for (size_t axis = operand.rank() - 2; axis-- > 0;) {
    offset += batch % operand.dims[axis] * operand.strides[axis];
    batch /= operand.dims[axis];
  }
  return offset;
}

int64_t BatchCount(const Operand& operand) {
  return Operand{.dims = operand.dims.first(operand.rank() - 2)}.ElementCount();
}

RowLayout RowLayoutOf(const Operand& operand) {
  if (!operand.present()) return {};
  RowLayout layout = {.rows = 1, .columns = operand.dims.back(), .stride = operand.dims.back()};
  const bool empty = operand.ElementCount() == 0;
  for (size_t axis = operand.rank() - 1; axis-- > 0;) {
    if (layout.rows == 1 && operand.dims[axis] > 1 && !empty) layout.stride = operand.strides[axis];
    layout.rows *= operand.dims[axis];
  }
  return layout;
}

}  // namespace rt2
