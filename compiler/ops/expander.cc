#include "compiler/ops/expander.h"

#include "compiler/ir/op_def.h"
#include "compiler/ops/inference.h"

namespace ge {

std::vector<Value*> Expander::Replace(Node& node) {
  // A custom op's body is fitted to the types that its infer_meta gives.
  if (node.def().custom != nullptr) InferNode(node);
  std::vector<Value*> results = Expand(node);
  graph().RemoveNode(node);
  return results;
}

std::vector<Value*> Expander::Finish(Node& node) {
  const bool stays = (stays_ != nullptr && stays_(node)) || !IsComposite(node);
  return stays ? Builder::Finish(node) : Replace(node);
}

}  // namespace ge
