// A Concat that goes on where an earlier one ended, as in densely connected networks, takes that
// one's result as its first part. Placement can then make the two share their memory.
#include <algorithm>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "compiler/lowering/core/core_builder.h"
#include "compiler/lowering/plan/view.h"

namespace ge {
namespace {

struct Joined {
  std::vector<Value*> parts;
  Value* result = nullptr;
};

bool Extends(const std::vector<Value*>& parts, const Joined& earlier) {
  return earlier.result != nullptr && earlier.parts.size() < parts.size() &&
         std::equal(earlier.parts.begin(), earlier.parts.end(), parts.begin());
}

void NestConcats(CoreBuilder& builder) {
  Graph& graph = builder.graph();
  if (graph.Nodes("ConcatD").size() < 2) return;
  std::map<std::tuple<NodeId, uint32_t, size_t>, Joined> latest;  // By first part and axis.
  for (const Node* node : graph.SortedOperations()) {
    if (!node->Is("ConcatD") || IsConstant(*node->output())) continue;
    const size_t axis = AxisFromStart(node->attr<int64_t>("concat_dim"), node->output()->rank());
    Joined now = {{node->inputs().begin(), node->inputs().end()}, node->output()};
    Joined& earlier = latest[{now.parts[0]->producer().id(), now.parts[0]->port(), axis}];
    if (Extends(now.parts, earlier)) {
      NodeSpec spec = CopyOf(*node);
      spec.inputs = {earlier.result};
      spec.inputs.insert(spec.inputs.end(), now.parts.begin() + std::ssize(earlier.parts),
                         now.parts.end());
      spec.attrs["N"] = std::ssize(spec.inputs);
      Value* nested = builder.Add(std::move(spec))[0];
      // Open sizes may be summed in another order, which readers would not expect.
      if (nested->dims() == node->output()->dims()) {
        graph.ReplaceUses(*node->output(), *nested);
        now.result = nested;
      }
    }
    earlier = std::move(now);
  }
}

const CoreRewrite kRewrite(90, NestConcats);

}  // namespace
}  // namespace ge
