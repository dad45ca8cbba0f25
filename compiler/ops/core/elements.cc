#include "compiler/ops/core/elements.h"

#include <algorithm>

namespace ge {

bool IsTracked(const Dims& dims) {
  const auto small = [](Expr size) {
    return size.constant().value_or(INT64_MAX) <= Value::kMaxElements;
  };
  Expr count = 1;
  return std::ranges::all_of(dims,
                             [&](Expr size) { return small(size) && small(count = count * size); });
}

Ints RowMajorStrides(const Ints& shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Dims ViewElements(const Dims& source, const Ints& sizes, const Ints& strides, int64_t offset) {
  Dims view(ElementCount(sizes));
  for (size_t i = 0; i < view.size(); ++i) {
    auto rest = static_cast<int64_t>(i);
    int64_t position = offset;
    for (size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis]) {
      position += rest % sizes[axis] * strides[axis];
    }
    view[i] = source.at(position);
  }
  return view;
}

std::optional<Dims> BroadcastElements(const Value& value, const Dims& dims) {
  if (!IsTracked(dims) || !IsTracked(value.dims())) return std::nullopt;
  const std::optional<Dims> elements = value.elements();
  if (!elements) return std::nullopt;
  Ints shape = *Constants(value.dims());
  shape.insert(shape.begin(), dims.size() - shape.size(), 1);
  Ints strides = RowMajorStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return ViewElements(*elements, *Constants(dims), strides);
}

}  // namespace ge
