// The nodes of a fixed graph (fixed_graph.h) that must each be placed, on the NPU or on the CPU.
//
// The others go wherever they are read, and so may run in several places: constants, the nodes that
// compute them, and DequantizeLinear. A quantised tensor therefore crosses between the two as
// integers, and an op is never parted from the dequantisers before it.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

struct Operation {
  const Node* node;
  std::vector<Value*> reads;  // Less constants, and from before any dequantiser.
  double multiply_adds = 0;
  // In a QDQ group, which must be placed as one, the op that reads the dequantisers; else null.
  const Node* group = nullptr;
};

class Operations {
 public:
  explicit Operations(const Graph& graph);

  const Graph& graph() const { return graph_; }
  const std::vector<Operation>& all() const { return operations_; }  // Producers first.

  bool IsConstant(const Value& value) const { return constant_[value.producer().id()]; }
  bool IsDequantized(const Value& value) const;  // By a node that goes with its readers.

 private:
  bool ComputesConstants(const Node& node) const;
  bool HasConstantParameters(const Node& node) const;
  const Node* GroupOf(const Node& node, const std::vector<const Node*>& groups) const;

  const Graph& graph_;
  std::vector<bool> constant_;  // By node id.
  std::vector<Operation> operations_;
};

// Why no NPU can run the node, or "".
std::string Obstacle(const Node& node);

}  // namespace ge
