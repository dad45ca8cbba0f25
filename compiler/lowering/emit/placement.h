// Chooses the memory that a value is written to: where it would otherwise be copied later, if it
// can.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/plan/view.h"

namespace ge {

class PlanBuilder;

// Says whether a step can work with a view that is not dense.
using ViewTest = std::function<bool(const View&)>;
inline bool AnyView(const View& /*view*/) { return true; }

// Where a graph leaves one of its outputs. An output with an empty sink is left wherever it is.
struct OutputSink {
  // Sizes the dense memory. It is called at most once in each run of the graph.
  std::function<View(DataType, const Dims&)> reserve;
  // Set if that memory is a whole variable, which may instead be swapped for one of the graph's.
  std::optional<BufferId> variable;
};

// Where each input of a Concat goes, if its result is at `whole`.
std::vector<View> PartsOfConcat(const Node& concat, const View& whole);

class Placement {
 public:
  // Nothing is placed in the result of one of `updates` (see FindUpdates).
  Placement(PlanBuilder& plan, const Graph& graph, std::vector<OutputSink> sinks,
            const std::vector<bool>& updates);

  View Temporary(DataType dtype, Dims dims, const AxisOrder& order = {});
  // Dense in that order, or such that `also` accepts it.
  View Place(const Value& value, const AxisOrder& order, const ViewTest& also);

  // The memory of a Concat's result, and its part for each input.
  struct ConcatMemory {
    View whole;
    std::vector<View> parts;
  };
  const ConcatMemory& OfConcat(const Node& concat, const AxisOrder& order, int depth = 0);

  // Absent if the output has no sink, or has handed it on.
  View OfOutput(size_t index);
  // For a value that is only a graph output: hands its sink, if it has one, to the caller.
  OutputSink TakeSink(const Value& value);
  // Likewise the variable of an output's sink, if it has one that nothing has been placed in.
  std::optional<BufferId> TakeVariable(size_t index);

  bool IsUpdate(const Node& node) const { return !updates_.empty() && updates_[node.id()]; }

 private:
  struct Destination {
    View view;
    bool exclusive;  // Nothing but the way there reads the value.
  };

  View Place(const Value& value, const AxisOrder& order, const ViewTest& also, int depth);
  std::optional<Destination> Find(const Value& value, const View& natural, bool direct, int depth);
  std::optional<Destination> ThroughTranspose(const Node& node, const View& natural, int depth);
  std::optional<Destination> ThroughReshape(const Node& node, const View& natural, int depth);
  std::optional<Use> DecidingUse(const Value& value) const;

  PlanBuilder& plan_;
  const Graph& graph_;
  std::vector<OutputSink> sinks_;
  const std::vector<bool>& updates_;
  std::vector<View> outputs_;
  std::unordered_map<const Node*, ConcatMemory> concats_;
};

}  // namespace ge
