#pragma once

#include <string>

#include "compiler/ir/graph.h"

namespace ge {

// Writes an inferred graph as a standard ONNX model of opset 18, or of the first later one that has
// all its ops. An op that ONNX lacks, custom ones included, is written as its expansion. Weights
// that would not fit a protobuf go to `path` + ".data".
void ExportOnnx(const Graph& graph, const std::string& path);

// Where the weights go if they are too large for that file.
inline std::string ExportedDataPath(const std::string& path) { return path + ".data"; }

}  // namespace ge
