// Graphs as bytes. Equal graphs give equal bytes on every machine. Decoding
// verifies what it reads, and throws Error(kCorruptModel) for damage.
#pragma once

#include <memory>
#include <string>

#include "compiler/ir/graph.h"
#include "compiler/serial/constant_table.h"

namespace ge {

// All that a pass can see of the graph, but for the values of its constants, which are not read.
std::string EncodeStructure(const Graph& graph, const ConstantTable& constants);

// A versioned file that holds a whole graph, of any size. The constants of a loaded graph are views
// of the mapped file.
void SaveGraph(const Graph& graph, const std::string& path);
std::unique_ptr<Graph> LoadGraph(const std::string& path);

}  // namespace ge
