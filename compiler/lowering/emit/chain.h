// Element-wise nodes that run as one program, with no tensor between them.
#pragma once

#include <vector>

#include "compiler/ir/graph.h"
#include "runtime_rt2/format/elementwise_generated.h"

namespace ge {

bool IsElementwise(const Node& node);

// Producers first. The nodes have the same dims, and only the last is read from outside.
using Chain = std::vector<const Node*>;

// A chain as the runtime runs it. Constants of one element are part of the instructions.
struct ScalarProgram {
  std::vector<const Value*> inputs;  // Each broadcasts to the dims of the result.
  std::vector<rt2::fb::ScalarInstruction> instructions;  // The last gives the result.
  Dims arguments;                                        // Of the step.

  static ScalarProgram Of(const Chain& chain);

  flatbuffers::Offset<rt2::fb::Elementwise> Write(flatbuffers::FlatBufferBuilder& tables) const;
};

}  // namespace ge
