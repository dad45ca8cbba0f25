// 16-bit floats stay float32 between nodes, since models that were converted to float16 rely on
// that. A node computes in float32, and a Cast of our own gives its result the model's type. The
// next node reads from before that Cast, so it remains only where the tensor leaves its graph.
// A Cast of the model's own always rounds.
#pragma once

#include <vector>

#include "compiler/lowering/core/core_builder.h"

namespace ge {

// Whether the node's result may fit 16 bits worse than its 16-bit operands do.
bool KeepsResultWide(const Node& node);

// The results of a composite's expansion, less the rounding of the Casts that only restore a type.
std::vector<Value*> WithOwnCasts(CoreBuilder& builder, const Node& composite,
                                 std::vector<Value*> results);
bool IsOwnNarrowing(const Node& node);
// x, for a reader that must see only numbers of x's type.
Value* Rounded(Builder& builder, Value* x);

// Adds the node's float32 form, and returns what stands for its outputs. Empty if it needs none.
std::vector<Value*> InFloat32(CoreBuilder& builder, const Node& node);

}  // namespace ge
