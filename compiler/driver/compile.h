// The whole compile, which every entry point calls: plug-ins, import, passes, lowering.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "compiler/driver/options.h"
#include "compiler/ir/graph.h"
#include "compiler/onnx/import/import.h"

namespace ge {

// An ONNX file, a graph file as save_to_air writes it, or a graph, which is left as it is.
struct OnnxFile {
  std::string path;
};
struct GraphFile {
  std::string path;
};
// Called once the custom ops are loaded, so that it can use them.
using GraphMaker = std::function<std::unique_ptr<Graph>()>;
using ModelSource = std::variant<OnnxFile, GraphFile, const Graph*, GraphMaker>;

// `path` is replaced only by a complete OM file.
void CompileToFile(const ModelSource& source, const CompileOptions& options,
                   const std::string& path);

struct CompiledOm {
  std::vector<std::byte> bytes;
  rt2::FileRoles files;  // Of its compile.
};
CompiledOm CompileToMemory(const ModelSource& source, const CompileOptions& options);
// Refuses to replace any of `files`.
void SaveOm(std::span<const std::byte> bytes, const rt2::FileRoles& files, const std::string& path);

// The plug-ins are imported once for all the models.
std::vector<std::vector<std::byte>> CompileEach(std::span<const ModelSource> sources,
                                                const CompileOptions& options);

// These load the plug-ins and read the model, but run no pass.
std::string ModelJson(const ModelSource& source, const CompileOptions& options);
std::vector<NodeSupport> CheckOps(const OnnxFile& file, const CompileOptions& options);

}  // namespace ge
