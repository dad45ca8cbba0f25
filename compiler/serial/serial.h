// Graphs and their parts as bytes. Equal things give equal bytes on every machine. Decoding
// verifies what it reads, and throws Error(kCorruptModel) for damage.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/serial/constant_table.h"

namespace ge {

// Any mixture of parts, for requests to plug-ins and their answers. Expressions keep their symbols.
struct Parcel {
  Attrs attrs;
  std::vector<TensorType> types;
  std::vector<Check> checks;
  std::vector<std::unique_ptr<Graph>> graphs;  // With their ids, types and facts.
};

std::string EncodeParcel(const Parcel& parcel);
Parcel DecodeParcel(std::string_view bytes);

// All that a pass can see of the graph, but for the values of its constants, which are not read.
std::string EncodeStructure(const Graph& graph, const ConstantTable& constants);

// A versioned file that holds a whole graph, of any size. The constants of a loaded graph are views
// of the mapped file.
void SaveGraph(const Graph& graph, const std::string& path);
std::unique_ptr<Graph> LoadGraph(const std::string& path);

}  // namespace ge
