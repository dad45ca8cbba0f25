#include "compiler/lowering/plan/usual_case.h"

#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>

namespace ge {
namespace {

using Starts = std::unordered_map<Expr, int64_t, ExprHash>;

// What the sizes of states start as, where no input decides that.
Starts FixedStarts(const Graph& model, std::span<const State> states) {
  Starts starts;
  const std::vector<Node*> inputs = model.InputNodes();
  for (const State& state : states) {
    for (size_t axis = 0; axis < state.start.size(); ++axis) {
      if (state.start[axis].input() < 0)
        starts.emplace(inputs[state.pair.input]->output()->dims()[axis], state.start[axis].size());
    }
  }
  return starts;
}

std::optional<int64_t> CommonStart(const Dims& sizes, const Starts& starts) {
  const auto agrees = [&](Expr size) {
    return starts.contains(size) && starts.at(size) == starts.at(sizes[0]);
  };
  return std::ranges::all_of(sizes, agrees) ? std::optional(starts.at(sizes[0])) : std::nullopt;
}

}  // namespace

std::optional<UsualCase> UsualCase::Of(const Graph& model, std::span<const State> states) {
  UsualCase usual;
  std::map<std::string, size_t> by_name;
  std::unordered_map<Expr, size_t, ExprHash> group_of;
  for (const Node* input : model.InputNodes()) {
    const Dims& dims = input->output()->dims();
    usual.inputs_.push_back({input->output()->type()});
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis].is_constant() || group_of.contains(dims[axis])) continue;
      const std::string name = DimName(*input, axis);
      size_t index = usual.groups_.size();
      if (!name.empty()) index = by_name.try_emplace(name, index).first->second;
      Group& group =
          index < usual.groups_.size() ? usual.groups_[index] : usual.groups_.emplace_back();
      const Bounds bounds = dims[axis].bounds();
      group.bounds = {std::max(group.bounds.min, bounds.min),
                      std::min(group.bounds.max, bounds.max)};
      if (group.bounds.min > group.bounds.max) return std::nullopt;
      group.members.push_back(dims[axis]);
      group_of.emplace(dims[axis], index);
    }
  }
  const Starts starts = FixedStarts(model, states);
  bool simpler = false;
  for (Group& group : usual.groups_) {
    const std::optional<int64_t> start = CommonStart(group.members, starts);
    if (start == 0) group.bounds.min = 0;
    group.size = start > 0 ? Expr(*start) : Expr::Symbol(ToString(group.members[0]), group.bounds);
    simpler |= group.members != Dims{group.size};
  }
  for (SubgraphInput& input : usual.inputs_) {
    for (Expr& size : *input.type.dims) {
      if (!size.is_constant()) size = usual.groups_[group_of.at(size)].size;
    }
  }
  return simpler ? std::optional(std::move(usual)) : std::nullopt;
}

// A size that equals all the members of its group is within the bounds of each.
Register UsualCase::EmitGuard(PlanBuilder& plan) const {
  Register holds = plan.Compute(1);
  for (const Group& group : groups_) {
    const Expr first = group.size.is_constant() ? group.size : group.members[0];
    for (const Expr member : group.members) {
      if (member == first && group.bounds.min == 0) continue;
      const Expr condition = member == first ? Less(0, first) : Equal(member, first);
      holds = plan.Apply(fb::IntegerOp::Min, holds, plan.Compute(condition));
    }
    if (!group.size.is_constant()) plan.integers().Bind(group.size, plan.Compute(first));
  }
  return holds;
}

}  // namespace ge
