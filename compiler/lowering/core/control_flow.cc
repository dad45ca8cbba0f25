#include "compiler/lowering/core/control_flow.h"

#include "compiler/lowering/core/rebuild.h"
#include "compiler/ops/core/control_flow.h"
#include "compiler/ops/inference.h"

namespace ge {

bool HasUnbuiltSubgraphs(const Node& node) {
  return node.subgraph_count() > 0 && node.FindAttr(kSubgraphsTyped) == nullptr;
}

Expr ReadScalar(CoreBuilder& builder, Value* value, DataType dtype) {
  return builder.ReadInts(builder.Cast(builder.Reshape(value, {}), dtype))[0];
}

std::vector<Alternatives> AddIf(CoreBuilder& builder, const Node& node,
                                std::span<Value* const> inputs) {
  BranchInputs(node);  // It checks the numbers of ports.
  const auto build = [&](CoreBuilder& inner, std::span<Value* const> captured, size_t branch) {
    return Inline(inner, node.subgraph(branch), WithOneAlternative(captured));
  };
  return AddFork(builder, {.kind = Fork::Kind::kWritten,
                           .name = node.name(),
                           .condition = ReadScalar(builder, inputs[0], DataType::kBool),
                           .inputs = {inputs.begin() + 1, inputs.end()},
                           .build = build,
                           .written = &node});
}

std::vector<Value*> BuildControlFlow(CoreBuilder& builder, const Node& node) {
  std::vector<Value*> values;
  for (const Alternatives& result : (node.Is("If") ? AddIf : AddLoop)(builder, node, node.inputs()))
    values.push_back(Join(builder, node.name(), result));
  return values;
}

}  // namespace ge
