// The op that runs a part's code on an NPU.
#pragma once

#include <span>
#include <string>

#include "compiler/ir/graph.h"

namespace ge {

struct PartCode {
  std::string name;
  std::string device;
  std::string chip;
  double multiply_adds = 0;
  Tensor bytes;  // A vector of uint8. Equal ones are stored once, like any weight.
};

// Its outputs have the types of `like`, which may be of another graph.
Node& AddPartNode(Graph& graph, const PartCode& code, std::span<Value* const> inputs,
                  std::span<Value* const> like);

}  // namespace ge
