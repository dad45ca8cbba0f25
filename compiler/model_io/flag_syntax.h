// Reading the values of atc's flags. Errors are Error(kInvalidArgument) and name the flag.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/onnx/import/import.h"

namespace ge {

// Blanks around an item, and empty items, are dropped.
std::vector<std::string> SplitList(std::string_view text, char separator);

// "1, 32" as numbers of at least `least`.
Ints ParseSizes(std::string_view flag, std::string_view text, int64_t least);

// "a:1,-1,8~512;b:", or with brackets around the sizes.
std::vector<InputShape> ParseInputShapes(std::string_view flag, std::string_view text);

// Throws, with the inputs that there are, if the graph has none of that name.
Node& InputNamed(const Graph& graph, std::string_view flag, std::string_view name);

}  // namespace ge
