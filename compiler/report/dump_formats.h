// A graph as text, in the three formats of GE's dumps.
#pragma once

#include <cstdint>
#include <string>

#include "compiler/ir/graph.h"

namespace ge {

// Numbered as in GE. The first two are protobuf text; kOnnx is a ModelProto that Netron opens.
enum class DumpFormat : uint8_t { kOnnx, kTxt, kReadable };

// Numbered as DUMP_GE_GRAPH.
enum class DumpDetail : uint8_t { kEverything = 1, kNoWeights, kTopology };

std::string DumpGraph(const Graph& graph, DumpFormat format,
                      DumpDetail detail = DumpDetail::kNoWeights);

}  // namespace ge
