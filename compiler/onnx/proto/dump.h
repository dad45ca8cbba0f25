#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/graph.h"
#include "compiler/ir/text_form.h"

namespace ge {

// The graph as an ONNX model in protobuf's text form, for viewers such as Netron. Nodes keep their
// ops, as "ge:Conv2D", so it shows any graph as it is, and no runtime can run it.
std::string ToOnnxText(const Graph& graph, const PrintOptions& options = {});

// A string literal of protobuf's text form.
std::string ProtoQuoted(std::string_view text);

}  // namespace ge
