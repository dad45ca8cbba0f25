#include "compiler/lowering/schedule.h"

#include <algorithm>
#include <cstddef>
#include <utility>

#include "compiler/lowering/constants.h"
#include "compiler/lowering/op_lowering.h"

namespace ge {
namespace {

// Keeps a program's values within the first-level cache, and its operands within the step's limit.
constexpr size_t kLongestChain = 32;
constexpr size_t kNoTask = SIZE_MAX;

bool NeedsNoTask(const Node& node) {
  return node.type() == "Data" || node.type() == "NetOutput" || node.type() == "ShapeValue" ||
         (node.output_count() > 0 && IsConstant(*node.output()));
}

bool WantsEpilogue(const Node& node) {
  const OpLoweringDef* def = OpLowerings::Find(node);
  return def != nullptr && def->wants_epilogue && node.output_count() == 1;
}

// Goes from readers to producers, so that a node can join the one task that has all its readers.
class Scheduler {
 public:
  Scheduler(const Graph& graph, bool fuse) : fuse_(fuse), task_of_(graph.id_limit(), kNoTask) {}

  void Add(const Node& node) {
    const bool elementwise = IsElementwise(node);
    size_t task = fuse_ && (elementwise || WantsEpilogue(node)) ? TaskOfReaders(node) : kNoTask;
    const bool has_room =
        task != kNoTask && (elementwise ? tasks_[task].chain.nodes.size() < kLongestChain
                                        : tasks_[task].node == nullptr);
    if (!has_room) {
      task = tasks_.size();
      tasks_.emplace_back();
    }
    if (elementwise) {
      tasks_[task].chain.nodes.push_back(&node);
      task_of_[node.id()] = task;
    } else {
      tasks_[task].node = &node;
    }
  }

  std::vector<Task> Take() {
    std::ranges::reverse(tasks_);
    for (Task& task : tasks_) std::ranges::reverse(task.chain.nodes);
    return std::move(tasks_);
  }

 private:
  size_t TaskOfReaders(const Node& node) const {
    const std::span<const Use> uses = node.output()->uses();
    const size_t task = uses.empty() ? kNoTask : task_of_[uses[0].node->id()];
    if (task == kNoTask) return kNoTask;
    const bool all_there =
        std::ranges::all_of(uses, [&](const Use& use) { return task_of_[use.node->id()] == task; });
    // A smaller value would be computed again for each element that it is broadcast to.
    const bool same_dims =
        node.output()->dims() == tasks_[task].chain.nodes.front()->output()->dims();
    return all_there && same_dims ? task : kNoTask;
  }

  bool fuse_;
  std::vector<size_t> task_of_;  // For the members of chains, by id.
  std::vector<Task> tasks_;
};

}  // namespace

std::vector<Task> Schedule(const Graph& graph, bool fuse) {
  Scheduler scheduler(graph, fuse);
  const std::vector<Node*> nodes = graph.SortedNodes();
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!NeedsNoTask(**node)) scheduler.Add(**node);
  }
  return scheduler.Take();
}

}  // namespace ge
