// A pattern is a graph: a Data node stands for any value, and a Const for any Const.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/passes/editing/region.h"

namespace ge {

// The op AnyOf(a, b, ...) exists only in patterns. It matches what one of its inputs matches, the
// earlier ones first. So an optional node is AnyOf(Cast(x), x).
inline constexpr std::string_view kAnyOf = "AnyOf";

// A string attribute of a pattern's node that says where it was written, for --explain:
// "fuse.py:12: y = Add(p, c)". The cache stores it, so it should hold no absolute path.
inline constexpr std::string_view kPatternSource = "_source";

struct Pattern {
  std::shared_ptr<const Graph> graph;  // It needs no types.
  std::vector<const Value*> captures;  // Of `graph`.
};

// A pattern in the text form of graphs. It captures its inputs and then its outputs.
Pattern ParsePattern(std::string_view text);

struct MatcherConfig {
  bool const_value_match = false;
  bool ir_attr_match = false;
  bool ignore_unread_differences = false;
};

// An input or capture that is only in an alternative that was not taken is null.
struct Match {
  const Pattern* pattern;
  Region region;  // Its nodes are in the pattern's order, and include the Const nodes.
  std::vector<Value*> captures;
};

}  // namespace ge
