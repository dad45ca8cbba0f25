// Element-wise nodes that run as one program, with no tensor between them.
#pragma once

#include <vector>

#include "compiler/ir/graph.h"
#include "runtime_rt2/format/elementwise_generated.h"

namespace ge {

bool IsElementwise(const Node& node);

// Its nodes have the same dims, and only the last is read from outside.
struct Chain {
  std::vector<const Node*> nodes;  // Producers first.

  const Value& result() const { return *nodes.back()->output(); }
};

// A chain as the runtime runs it. Constants of one element are part of the instructions.
struct ScalarProgram {
  std::vector<const Value*> inputs;  // Each broadcasts to the dims of the result.
  std::vector<rt2::fb::ScalarInstruction> instructions;  // The last gives the result.
  Dims arguments;                                        // Of the step.

  // `first_input`, if given, is inputs[0].
  static ScalarProgram Of(const Chain& chain, const Value* first_input = nullptr);

  flatbuffers::Offset<rt2::fb::Elementwise> Write(flatbuffers::FlatBufferBuilder& tables) const;
};

}  // namespace ge
