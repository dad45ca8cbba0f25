#include "compiler/lowering/core/graph_copier.h"

#include <utility>

namespace ge {

Node& GraphCopier::Copy(const Node& node) {
  NodeSpec spec = CopyOf(node);
  for (const Value* input : node.inputs()) spec.inputs.push_back(CopyFor(input));
  Node& copy = target_.AddNode(std::move(spec));
  target_.SetShapeInfo(copy, node.shape_info());
  for (const Value* output : node.outputs()) {
    Value* twin = copy.output(output->port());
    target_.SetType(*twin, output->type());
    Map(output, twin);
  }
  return copy;
}

Value* GraphCopier::CopyFor(const Value* original) const {
  return original != nullptr ? copies_.at(original) : nullptr;
}

}  // namespace ge
