#include "compiler/lowering/core/graph_copier.h"

#include <utility>

#include "compiler/ops/inference.h"

namespace ge {

NodeSpec Reading(const Node& node, std::vector<Value*> inputs) {
  NodeSpec spec = CopyOf(node);
  spec.inputs = std::move(inputs);
  if (const auto locked = spec.attrs.find(kShapeLocked); locked != spec.attrs.end())
    spec.attrs.erase(locked);
  // Values that are merged carry no formats, so their readers do.
  for (size_t port = 0; port < spec.inputs.size(); ++port) {
    if (spec.inputs[port] == nullptr) continue;
    const Format format = node.input_format(port);
    if (format == spec.inputs[port]->type().format) continue;
    spec.attrs[Node::InputFormatKey(port)] = static_cast<int64_t>(format);
  }
  return spec;
}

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
