#include "compiler/lowering/emit/placement.h"

#include <tuple>
#include <utility>

#include "compiler/lowering/plan/plan_builder.h"
#include "compiler/lowering/state/marks.h"

namespace ge {
namespace {

// How many views and Concats ahead a destination is looked for.
constexpr int kMostLookAhead = 8;

// Whether `reader` appends to what `concat` joined. The gaps that this leaves in the first result
// cost its other readers less than copying it again and again.
bool Continues(const Node& reader, const Node& concat) {
  const auto axis = [](const Node& node) {
    return AxisFromStart(node.attr<int64_t>("concat_dim"), node.output()->rank());
  };
  return reader.Is("ConcatD") && axis(reader) == axis(concat) &&
         !reader.output()->is_graph_output();
}

Placement::ConcatMemory InState(const Node& concat, uint32_t state, PlanBuilder& plan) {
  const Value& result = *concat.output();
  const size_t axis = AxisFromStart(concat.attr<int64_t>("concat_dim"), result.rank());
  plan.UpdateStateInPlace(state, result.dims());
  Placement::ConcatMemory memory = {plan.StateView(state, result.dtype(), result.dims(), axis)};
  memory.parts = PartsOfConcat(concat, memory.whole);
  memory.parts[0] = plan.StateView(state, result.dtype(), concat.input(0)->dims(), axis);
  return memory;
}

// Whether a scatter will write into the state where this Concat leaves its parts.
bool IsOverwritten(const Node& concat) {
  return UpdatedState(concat) && !concat.output()->is_graph_output();
}

}  // namespace

std::vector<View> PartsOfConcat(const Node& concat, const View& whole) {
  const size_t axis = AxisFromStart(concat.attr<int64_t>("concat_dim"), whole.rank());
  std::vector<View> parts;
  Expr start = 0;
  for (const Value* part : concat.inputs()) {
    parts.push_back(whole.Sliced(axis, start, part->dims()[axis]));
    parts.back().dims = part->dims();
    start = start + part->dims()[axis];
  }
  return parts;
}

Placement::Placement(PlanBuilder& plan, const Graph& graph, std::vector<OutputSink> sinks,
                     const std::vector<bool>& updates)
    : plan_(plan),
      graph_(graph),
      sinks_(std::move(sinks)),
      updates_(updates),
      outputs_(sinks_.size()) {
  for (const int64_t output : OutputsInPlace(graph)) sinks_[output] = {};
}

View Placement::Temporary(DataType dtype, Dims dims, const AxisOrder& order) {
  View view = View::Dense(0, dtype, std::move(dims), order);
  view.buffer = plan_.memory().Temporary(view.ByteCount());
  return view;
}

View Placement::Place(const Value& value, const AxisOrder& order, const ViewTest& also) {
  return Place(value, order, also, 0);
}

View Placement::Place(const Value& value, const AxisOrder& order, const ViewTest& also, int depth) {
  const View natural = View::Dense(0, value.dtype(), value.dims(), order);
  if (const std::optional<Destination> found = Find(value, natural, true, depth)) {
    // Other readers would lose more by an odd layout than the saved copy gains.
    if (found->view.IsDense(order) || (found->exclusive && also && also(found->view))) {
      return found->view;
    }
  }
  return Temporary(value.dtype(), value.dims(), order);
}

const Placement::ConcatMemory& Placement::OfConcat(const Node& concat, const AxisOrder& order,
                                                   int depth) {
  if (const auto found = concats_.find(&concat); found != concats_.end()) return found->second;
  if (const std::optional<uint32_t> state = UpdatedState(concat))
    return concats_[&concat] = InState(concat, *state, plan_);
  const Value& result = *concat.output();
  // The parts are copied anyway, so they may as well go where the graph must leave them.
  const AxisOrder wanted = result.is_graph_output() ? AxisOrder() : order;
  const std::optional<Use> use = depth < kMostLookAhead ? DecidingUse(result) : std::nullopt;
  const bool continued = use && use->port == 0 && Continues(*use->node, concat) &&
                         !plan_.integers().FindUnbound(use->node->output()->dims());
  // So a tensor that is padded along several axes is copied once.
  const auto is_only_joined = [&](const View& /*view*/) { return use && use->node->Is("ConcatD"); };
  ConcatMemory memory = {continued ? OfConcat(*use->node, wanted, depth + 1).parts[0]
                                   : Place(result, wanted, is_only_joined, depth)};
  memory.parts = PartsOfConcat(concat, memory.whole);
  return concats_[&concat] = std::move(memory);
}

View Placement::OfOutput(size_t index) {
  if (sinks_[index].reserve) {
    const Value& value = *graph_.outputs()[index];
    outputs_[index] = std::exchange(sinks_[index], {}).reserve(value.dtype(), value.dims());
  }
  return outputs_[index];
}

OutputSink Placement::TakeSink(const Value& value) {
  if (value.uses().size() != 1 || value.uses()[0].node != graph_.net_output()) return {};
  return std::exchange(sinks_[value.uses()[0].port], {});
}

std::optional<BufferId> Placement::TakeVariable(size_t index) {
  return sinks_[index].variable ? std::exchange(sinks_[index], {}).variable : std::nullopt;
}

// The graph's outputs come first, then Concats, and else a sole reader.
std::optional<Use> Placement::DecidingUse(const Value& value) const {
  const auto rank = [&](const Use& use) {
    return std::tuple(use.node != graph_.net_output(), use.node->id(), use.port);
  };
  std::optional<Use> best;
  for (const Use& use : value.uses()) {
    const bool copies = use.node == graph_.net_output() || use.node->type() == "ConcatD";
    if ((copies || value.uses().size() == 1) && (!best || rank(use) < rank(*best))) best = use;
  }
  return best;
}

// `natural` is how the value would lie if it were given memory of its own. `direct` says that no
// view has come between its producer and here.
std::optional<Placement::Destination> Placement::Find(const Value& value, const View& natural,
                                                      bool direct, int depth) {
  const std::optional<Use> use = depth < kMostLookAhead ? DecidingUse(value) : std::nullopt;
  if (!use) return std::nullopt;
  const Node& reader = *use->node;
  const bool exclusive = value.uses().size() == 1;
  if (&reader == graph_.net_output()) {
    const View output = OfOutput(use->port);
    return output.present() ? std::optional(Destination{output, exclusive}) : std::nullopt;
  }
  const bool is_concat = reader.type() == "ConcatD" && !IsUpdate(reader) && !IsOverwritten(reader);
  const bool is_view =
      use->port == 0 && (reader.type() == "Transpose" || reader.type() == "Reshape");
  if ((!is_concat && !is_view) || plan_.integers().FindUnbound(reader.output()->dims())) {
    return std::nullopt;
  }
  if (is_concat) {
    const AxisOrder order = direct ? natural.Order() : AxisOrder();
    return Destination{OfConcat(reader, order, depth + 1).parts[use->port], exclusive};
  }
  return reader.type() == "Transpose" ? ThroughTranspose(reader, natural, depth + 1)
                                      : ThroughReshape(reader, natural, depth + 1);
}

std::optional<Placement::Destination> Placement::ThroughTranspose(const Node& node,
                                                                  const View& natural, int depth) {
  const AxisOrder permutation = AxesIn(*node.input(1), natural.rank());
  std::optional<Destination> found =
      Find(*node.output(), natural.Transposed(permutation), false, depth);
  if (found) found->view = found->view.Transposed(Inverse(permutation));
  return found;
}

std::optional<Placement::Destination> Placement::ThroughReshape(const Node& node,
                                                                const View& natural, int depth) {
  const Value& result = *node.output();
  const std::optional<View> reshaped = natural.Reshaped(result.dims());
  const View next = reshaped.value_or(View::Dense(0, result.dtype(), result.dims()));
  if (const std::optional<Destination> found = Find(result, next, false, depth)) {
    if (const std::optional<View> view = found->view.Reshaped(natural.dims)) {
      return Destination{*view, found->exclusive};
    }
  }
  // In its natural order the Reshape would have to copy it.
  if (!reshaped) return Destination{Temporary(natural.dtype, natural.dims), true};
  return std::nullopt;
}

}  // namespace ge
