// Tracking the contents of small integer tensors through shape rules (see Value::elements).
#pragma once

#include <optional>

#include "compiler/ir/graph.h"

namespace ge {

// Whether a tensor of this shape is small enough to be tracked.
bool IsTracked(const Dims& dims);

Ints RowMajorStrides(const Ints& shape);

// The contents of the view of `source` that starts at `offset` and has these sizes and strides.
Dims ViewElements(const Dims& source, const Ints& sizes, const Ints& strides, int64_t offset = 0);

// The contents of `value` after broadcasting to `dims`, if they are known and stay few.
std::optional<Dims> BroadcastElements(const Value& value, const Dims& dims);

}  // namespace ge
