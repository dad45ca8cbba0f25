#include "runtime_rt2/format/forest.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/format/plan_steps.h"
#include "runtime_rt2/format/require.h"
#include "runtime_rt2/format/weight_table.h"

namespace rt2 {
namespace {

template <class Key>
void VerifyTree(const fb::Forest& forest, const fb::Tree& tree, uint32_t end,
                std::span<const std::byte> nodes) {
  Require(tree.root() < end && end <= forest.nodes(), "trees that follow one another");
  Require(uint64_t{tree.first_target()} + tree.targets() <= forest.targets(),
          "trees that vote for their forest's targets");
  std::vector<uint32_t> depths(end - tree.root());
  for (uint32_t index = end; index-- > tree.root();) {
    ForestNode<Key> node;
    std::memcpy(&node, &nodes[index * sizeof(node)], sizeof(node));
    Require(node.feature < forest.features(), "trees that read their forest's features");
    if (node.is_leaf()) {
      Require(node.next == index && node.start <= forest.votes() &&
                  tree.targets() <= forest.votes() - node.start,
              "leaves that end a walk and have their votes");
      continue;
    }
    Require(node.next > index && node.next < end - 1, "branches that lead down their tree");
    const size_t child = node.next - tree.root();
    depths[index - tree.root()] = 1 + std::max(depths[child], depths[child + 1]);
  }
  Require(depths[0] == tree.depth(), "trees of the depth that they state");
}

template <class Key>
void VerifyForest(const fb::Forest& forest, std::span<const std::byte> nodes) {
  // The step's view is then all of this row, since its contract gives it as many bytes.
  Require(nodes.size() == forest.nodes() * sizeof(ForestNode<Key>),
          "a forest with the number of nodes that it states");
  const auto& trees = *forest.trees();
  for (uint32_t i = 0; i < trees.size(); ++i) {
    const uint32_t end = i + 1 < trees.size() ? trees[i + 1]->root() : forest.nodes();
    VerifyTree<Key>(forest, *trees[i], end, nodes);
  }
}

}  // namespace

void VerifyForests(const fb::Plan& plan, std::span<const std::byte> weights) {
  constexpr std::string_view kRule = "a forest's nodes in a row of the weight table";
  for (const fb::Step* step : FindSteps(plan, fb::Op::Forest)) {
    Require(OrEmpty(step->inputs()).size() > 1, kRule);
    const fb::View& view = *step->inputs()->Get(1);
    const auto dtype = static_cast<DataType>(view.dtype());
    Require(dtype == DataType::kUint32 || dtype == DataType::kUint64, kRule);
    const fb::Weight* row = WeightOf(plan, view);
    Require(row != nullptr, kRule);
    const auto verify =
        dtype == DataType::kUint32 ? VerifyForest<uint32_t> : VerifyForest<uint64_t>;
    verify(*step->op_as_Forest(), WeightIn(weights, *row));
  }
}

}  // namespace rt2
