// Comparing the attributes and constants of a pattern's node with those of the node that it
// matched.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/ir/graph.h"

namespace ge {

// The key of the first attribute that is not exactly the same. A Const's value is its attribute.
std::optional<std::string_view> FindExactDifference(const Node& pattern, const Node& node);

// The first that means something else and that no hook has read. `reader` is a node of the match
// that reads `node`, if `node` is a Const: it tells whether the constant holds axes.
std::optional<std::string_view> FindUnreadDifference(
    const Node& pattern, const Node& node, std::optional<Use> reader,
    const std::function<bool(std::string_view key)>& was_read);

// "its attribute 'axis' is 1, but the pattern has 0"
std::string DescribeDifference(const Node& pattern, const Node& node, std::string_view key);

}  // namespace ge
