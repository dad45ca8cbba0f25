#pragma once

#include <vector>

#include "compiler/onnx/import/scope.h"

namespace ge::onnx {

// Looks through `nodes` and the subgraphs and functions that they use. Throws one error that lists
// every op with no import, or if inlining the functions would not end.
void RequireSupported(const std::vector<const NodeProto*>& nodes, const Opsets& opsets,
                      const ModelContext& model);

std::vector<NodeSupport> ListSupport(const std::vector<const NodeProto*>& nodes,
                                     const Opsets& opsets, const ModelContext& model);

}  // namespace ge::onnx
