// Forests that no compiler writes.
#include "runtime_rt2/format/forest.h"

#include <gmock/gmock.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "tests/unit/runtime_rt2/test_plan.h"

namespace rt2 {
namespace {

using testing::HasSubstr;
using enum DataType;

// 20 if the second feature is 1, and else 10.
struct Stump {
  struct alignas(kWeightAlignment) Weights {
    ForestNode<uint32_t> nodes[4] = {{1, KeyOf(1.0F), 1, 1}, {0, 0, 0, 1}, {0, 1, 0, 2}};
    float votes[2] = {10, 20};
  } weights;
  std::vector<fb::Tree> trees = {{0, 1, 0, 1}};
  uint32_t features = 2;
  uint32_t stated_nodes = 3;
  int64_t first_node = 0;
  bool nodes_are_input = false;

  float Run(float feature) const {
    TestPlan plan;
    plan.Weight(0, kUint32, {3, 4}, Encoding::kPlain);
    plan.Weight(kWeightAlignment, kFloat, {2}, Encoding::kPlain);
    const uint32_t x = plan.Input(kFloat, {1, 2});
    const uint32_t nodes = nodes_are_input ? x : plan.Buffer(fb::BufferKind::Weights, 0);
    plan.Step(fb::CreateForestDirect(plan.builder, &trees, fb::ReduceOp::Sum, features,
                                     stated_nodes, 2, 1),
              {plan.ViewOf(x, kFloat, {1, 2}, {2, 1}),
               plan.ViewOf(nodes, kUint32, {stated_nodes, 4}, {4, 1}, 4 * first_node),
               plan.ViewOf(plan.Buffer(fb::BufferKind::Weights, 1), kFloat, {2}, {1})},
              {plan.ViewOf(plan.Output(kFloat, {1, 1}), kFloat, {1, 1}, {1, 1})});
    plan.weight_section = std::as_bytes(std::span(&weights, 1));
    const TestPlan::Sizes dims = {1, 2};
    const float row[] = {0, feature};
    float score = 0;
    std::memcpy(&score, plan.Load().Run({{kFloat, dims, row}})[0].data.get(), sizeof(score));
    return score;
  }
};

TEST(Forest, RunsWhenWhole) {
  EXPECT_EQ(Stump().Run(1), 20);
  EXPECT_EQ(Stump().Run(2), 10);
}

TEST(Forest, RefusesWhatCouldLoopOrLeaveItsMemory) {
  const std::pair<std::function<void(Stump&)>, std::string> faults[] = {
      {[](Stump& s) { s.weights.nodes[0].next = 0; }, "lead down"},
      {[](Stump& s) { s.weights.nodes[0].next = 2; }, "lead down"},
      {[](Stump& s) { s.weights.nodes[0].next = ~0U; }, "lead down"},
      {[](Stump& s) { s.weights.nodes[0].feature = 2; }, "features"},
      {[](Stump& s) { s.weights.nodes[1].feature = 2; }, "features"},
      {[](Stump& s) { s.weights.nodes[1].next = 0; }, "end a walk"},
      {[](Stump& s) { s.weights.nodes[2].start = 2; }, "have their votes"},
      {[](Stump& s) { s.weights.nodes[2].start = ~0U; }, "have their votes"},
      {[](Stump& s) { s.trees[0] = {3, 1, 0, 1}; }, "follow one another"},
      {[](Stump& s) { s.trees.push_back(s.trees[0]); }, "follow one another"},
      {[](Stump& s) { s.trees[0] = {0, 0, 0, 1}; }, "depth"},
      {[](Stump& s) { s.trees[0] = {0, 1, 1, 1}; }, "targets"},
      {[](Stump& s) { s.trees[0] = {0, 1, ~0U, 1}; }, "targets"},
      {[](Stump& s) { s.features = 3; }, "each column"},
      {[](Stump& s) { s.stated_nodes = 2; }, "number of nodes"},
      {[](Stump& s) { s.first_node = 1; }, "buffer"},
      {[](Stump& s) { s.nodes_are_input = true; }, "weight table"},
  };
  for (const auto& [damage, words] : faults) {
    Stump stump;
    damage(stump);
    EXPECT_THAT([&] { stump.Run(1); }, testing::ThrowsMessage<Error>(HasSubstr(words)));
  }
}

}  // namespace
}  // namespace rt2
