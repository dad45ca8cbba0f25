// Questions that the rewrites ask of a core graph. A null value or node gives no match.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "compiler/ir/graph.h"

namespace ge {

const Node* MadeBy(const Value* value, std::string_view type);
// The node that reads `value`, if it is of that type and nothing else reads it.
const Node* OnlyReader(const Value* value, std::string_view type);
// A node of that type that reads `value`, whatever else does.
const Node* AnyReader(const Value* value, std::string_view type);
// The other input of a node with two.
Value* OtherInput(const Node& node, const Value* value);

// The number of elements, for dims that are constant.
int64_t CountOf(std::span<const Expr> dims);
// The number in a float32 constant of one element.
std::optional<double> ScalarOf(const Value* value);
// The number by which `node` multiplies or divides `value`, if it is finite and not 0.
std::optional<double> ScalarFactor(const Node& node, const Value* value);

// Whether `value`, broadcast against `dims`, runs along that axis alone or is a single number.
bool RunsAlong(const Value& value, const Dims& dims, size_t axis);
// Whether it is a Transpose of the last two axes and no others.
bool SwapsLastAxes(const Node* transpose);

}  // namespace ge
