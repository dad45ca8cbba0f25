#include "runtime_rt2/cuda/base/bound_view.h"

#include <bit>
#include <utility>

namespace rt2::cuda {

BoundView BoundView::Dense(std::byte* data, DataType dtype, Sizes dims) {
  Sizes strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * dims[axis];
  return {data, dtype, std::move(dims), std::move(strides)};
}

BoundView::Extent BoundView::extent() const {
  const Range bytes = operand().Extent();
  return {data + bytes.begin, data + bytes.end};
}

uint32_t BoundView::alignment() const {
  uint64_t bits = reinterpret_cast<uintptr_t>(data) | 256U;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (dims[axis] > 1 && strides[axis] != 1) {
      bits |= static_cast<uint64_t>(strides[axis] * element_size());
    }
  }
  return 1U << static_cast<unsigned>(std::countr_zero(bits));
}

bool BoundView::HasAlignedRows() const {
  for (size_t axis = 0; axis + 1 < rank(); ++axis) {
    if (dims[axis] > 1 && strides[axis] == 1) return false;
  }
  return strides.back() == 1 && alignment() >= kVectorBytes;
}

BoundView BoundView::Sliced(size_t axis, int64_t start, int64_t size) const {
  if (!*this) return {};
  BoundView part = *this;
  part.data += start * strides[axis] * element_size();
  part.dims[axis] = size;
  return part;
}

BoundView BoundView::Permuted(const std::vector<size_t>& order) const {
  if (!*this) return {};
  BoundView permuted = *this;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    permuted.dims[axis] = dims[order[axis]];
    permuted.strides[axis] = strides[order[axis]];
  }
  return permuted;
}

BoundView BoundView::Split(size_t axis, int64_t outer) const {
  if (!*this) return {};
  BoundView split = *this;
  split.dims[axis] /= outer;
  const auto place = static_cast<ptrdiff_t>(axis);
  split.strides.insert(split.strides.begin() + place, strides[axis] * split.dims[axis]);
  split.dims.insert(split.dims.begin() + place, outer);
  return split;
}

std::optional<BoundView> BoundView::Merged(size_t first, size_t last) const {
  if (!*this) return BoundView();
  int64_t size = 1;
  int64_t stride = 0;
  for (size_t axis = last; axis-- > first;) {
    if (dims[axis] == 1) continue;
    if (size == 1) stride = strides[axis];
    if (strides[axis] != stride * size) return {};
    size *= dims[axis];
  }
  BoundView merged = *this;
  const auto replace = [&](Sizes& values, int64_t value) {
    values.insert(values.erase(values.begin() + static_cast<ptrdiff_t>(first),
                               values.begin() + static_cast<ptrdiff_t>(last)),
                  value);
  };
  replace(merged.dims, size);
  replace(merged.strides, stride);
  return merged;
}

}  // namespace rt2::cuda
