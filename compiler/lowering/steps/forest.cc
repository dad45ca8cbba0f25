#include <cstdint>
#include <string>
#include <vector>

#include "compiler/lowering/emit/op_lowering.h"

namespace ge {
namespace {

fb::ReduceOp CombinationOf(const Node& node) {
  const auto& name = node.attr<std::string>("combine");
  if (name == "SUM") return fb::ReduceOp::Sum;
  return name == "MIN" ? fb::ReduceOp::Min : fb::ReduceOp::Max;
}

void LowerForest(OpLowering& op) {
  using Step = contract::Forest;
  const Node& node = op.node();
  const auto& fields = node.attr<Ints>("trees");
  std::vector<fb::Tree> trees;
  for (size_t i = 0; i < fields.size(); i += 4)
    trees.emplace_back(fields[i], fields[i + 1], fields[i + 2], fields[i + 3]);
  const View x = op.DenseInput(0), nodes = op.Input(1), votes = op.DenseInput(2), y = op.Output(0);
  const auto length = [&](size_t port) { return node.input(port)->constant()->shape()[0]; };
  op.AddStep(fb::CreateForestDirect(op.tables(), &trees, CombinationOf(node),
                                    node.attr<int64_t>("features"), length(1), length(2),
                                    node.attr<int64_t>("n_targets")),
             {{Step::kX, x}, {Step::kNodes, nodes}, {Step::kVotes, votes}, {Step::kY, y}});
}

const OpLowerings kLowerings({{"Forest", LowerForest}});

}  // namespace
}  // namespace ge
