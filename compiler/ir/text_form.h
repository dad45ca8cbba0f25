// Graphs as text, for tests and dumps:
//
//   graph model(flag: bool[], x: float32[N,2]) {
//     w = Const(value=float32[2]{0.5, -1})
//     h = Mul(x, w) named "layer 1"
//     c = ClipByValue(h, float32[]{0}, float32[]{6})     # A tensor in an input's place is a Const.
//     y = If(flag, c) graph (a: float32[*]) { return a } graph (a: float32[*]) { return a }
//     return y, h as "hidden"
//   }
//
// `_` is an absent input, and a name that is no identifier is quoted. `?` is an open size with no
// name; each open size of an input is a symbol of its own. `after name, ...` lists control edges
// by the producers' results. Formats and checks are not shown.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "compiler/ir/graph.h"

namespace ge {

struct PrintOptions {
  bool result_types = false;  // As comments.
  bool node_names = true;
  bool value_names = true;  // False numbers the results, so that equal structure prints equally.
  bool attributes = true;
  // A longer constant prints as {...}, is not read, and does not parse.
  int64_t max_elements = INT64_MAX;
};

std::string ToText(const Graph& graph, const PrintOptions& options = {});
std::string ToText(const Attr& attr, int64_t max_elements = INT64_MAX);

// The graph is neither verified nor inferred. Errors name the line and column.
std::unique_ptr<Graph> ParseGraph(std::string_view text);

}  // namespace ge
