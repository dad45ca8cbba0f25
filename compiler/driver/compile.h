// The whole compile, which every entry point calls: plug-ins, import, passes, lowering.
#pragma once

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

#include "compiler/driver/options.h"
#include "compiler/ir/graph.h"

namespace ge {

// An ONNX file, a graph file as save_to_air writes it, or a graph, which is left as it is.
struct OnnxFile {
  std::string path;
};
struct GraphFile {
  std::string path;
};
using ModelSource = std::variant<OnnxFile, GraphFile, const Graph*>;

// `path` is replaced only by a complete OM file.
void CompileToFile(const ModelSource& source, const CompileOptions& options,
                   const std::string& path);
std::vector<std::byte> CompileToBytes(const ModelSource& source, const CompileOptions& options);

}  // namespace ge
