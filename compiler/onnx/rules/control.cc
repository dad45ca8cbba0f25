// If, Loop and Scan. Their subgraphs get their types when the graph is inferred.
#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "compiler/onnx/import/rule.h"

namespace ge::onnx {
namespace {

using rt2::Code;
using Span = std::span<Value* const>;

Values Joined(Span front, Span back) {
  Values values(front.begin(), front.end());
  values.insert(values.end(), back.begin(), back.end());
  return values;
}

// Inputs of a subgraph that stand for outer values.
Values AddInputsFor(const NodeImport& n, Graph& graph, Span outer) {
  Values inputs;
  for (const Value* value : outer) {
    inputs.push_back(graph.AddInput(value->name(), {}));
    n.narrow_types().NoteArgument(*inputs.back(), *value);
  }
  return inputs;
}

void If(NodeImport& n) {
  const Values captures = n.Captures();
  NodeSpec spec = {.type = "If", .inputs = Joined(Values{n.input(0)}, captures)};
  for (const char* key : {"then_branch", "else_branch"}) {
    const GraphProto& proto = n.TakeGraph(key);
    auto branch = std::make_unique<Graph>(std::string(proto.name));
    branch->SetOutputs(n.ImportBody(proto, *branch, {}, AddInputsFor(n, *branch, captures)));
    spec.subgraphs.push_back(std::move(branch));
  }
  n.Emit(std::move(spec));
}

// One trip of a loop, inside its body.
struct Trip {
  Graph& graph;
  Value* index;
  Value* condition;
  Values carried;
  Values captured;
};

// `body` returns the condition, the carried values and what is to be stacked.
NodeSpec LoopSpec(const NodeImport& n, std::string_view name, Value* trips, Value* condition,
                  Span carried, Span captured, const std::function<Values(const Trip&)>& body) {
  auto graph = std::make_unique<Graph>(std::string(name));
  const Trip trip = {*graph, graph->AddInput("trip", {}), graph->AddInput("condition", {}),
                     AddInputsFor(n, *graph, carried), AddInputsFor(n, *graph, captured)};
  const Values results = body(trip);
  graph->SetOutputs(results);
  NodeSpec spec = {.type = "Loop",
                   .inputs = Joined(Values{trips, condition}, Joined(carried, captured)),
                   .attrs = {{"num_carried", std::ssize(carried)}},
                   .output_count = std::max<size_t>(results.size(), 1) - 1};
  spec.subgraphs.push_back(std::move(graph));
  return spec;
}

Values InputsFrom(const NodeImport& n, size_t first) {
  Values values;
  for (size_t port = first; port < n.input_count(); ++port) values.push_back(n.input(port));
  return values;
}

void Loop(NodeImport& n) {
  const GraphProto& proto = n.TakeGraph("body");
  n.Emit(LoopSpec(n, proto.name, n.optional(0), n.optional(1), InputsFrom(n, 2), n.Captures(),
                  [&](const Trip& trip) {
                    return n.ImportBody(proto, trip.graph,
                                        Joined(Values{trip.index, trip.condition}, trip.carried),
                                        trip.captured);
                  }));
}

Value* Add(Graph& graph, std::string type, Values inputs, Attrs attrs = {}) {
  return graph
      .AddNode({.type = std::move(type), .inputs = std::move(inputs), .attrs = std::move(attrs)})
      .output();
}

Value* AddInt(Graph& graph, int64_t value) {
  return graph.AddConst(Tensor::FromInts(DataType::kInt64, {}, {&value, 1}));
}

Value* SizeOf(Value* x, int64_t axis) {
  Graph& graph = x->producer().graph();
  return Add(graph, "GatherV2",
             {Add(graph, "Shape", {x}, {{"dtype", DataType::kInt64}}), AddInt(graph, axis),
              AddInt(graph, 0)});
}

Value* SliceOf(Value* x, int64_t axis, Value* index, bool backwards) {
  Graph& graph = x->producer().graph();
  if (backwards) index = Add(graph, "Sub", {AddInt(graph, -1), index});
  return Add(graph, "GatherV2", {x, index, AddInt(graph, axis)});
}

Ints TakeList(NodeImport& n, std::string_view key, size_t count) {
  Ints list = n.Take(key, Ints(count, 0));
  if (list.size() != count) n.Fail(Code::kCorruptModel, "`{}` must hold {} numbers", key, count);
  return list;
}

// `inputs` are the states, then what is scanned, then the captures.
NodeSpec ScanSpec(const NodeImport& n, const GraphProto& proto, Span inputs, size_t states,
                  const Ints& axes, const Ints& backwards) {
  return LoopSpec(
      n, proto.name, SizeOf(inputs[states], axes[0]), nullptr, inputs.first(states),
      inputs.subspan(states), [&](const Trip& trip) {
        Values arguments = trip.carried;
        for (size_t i = 0; i < axes.size(); ++i) {
          arguments.push_back(SliceOf(trip.captured[i], axes[i], trip.index, backwards[i] != 0));
        }
        return Joined(
            Values{trip.condition},
            n.ImportBody(proto, trip.graph, arguments, Span(trip.captured).subspan(axes.size())));
      });
}

// In opset 8 every input and output had a batch axis before the others.
void BatchedScan(NodeImport& n, const GraphProto& proto, size_t scanned) {
  if (n.optional(0) != nullptr)
    n.Fail(Code::kUnsupported, "sequence_lens is not supported; convert the model to opset 9");
  const Values own = InputsFrom(n, 1);
  const Ints backwards = TakeList(n, "directions", scanned);
  n.Emit(LoopSpec(
      n, "batch", SizeOf(own[0], 0), nullptr, {}, Joined(own, n.Captures()), [&](const Trip& trip) {
        Values inputs = trip.captured;
        for (size_t i = 0; i < own.size(); ++i)
          inputs[i] = SliceOf(inputs[i], 0, trip.index, false);
        NodeSpec scan =
            ScanSpec(n, proto, inputs, own.size() - scanned, Ints(scanned, 0), backwards);
        return Joined(Values{trip.condition}, trip.graph.AddNode(std::move(scan)).outputs());
      }));
}

void Scan(NodeImport& n) {
  const GraphProto& proto = n.TakeGraph("body");
  const auto scanned = static_cast<size_t>(n.Take<int64_t>("num_scan_inputs"));
  const size_t first = n.opset() < 9 ? 1 : 0;
  if (scanned == 0 || scanned > n.input_count() || n.input_count() - scanned < first ||
      proto.outputs.size() < n.input_count() - scanned - first) {
    n.Fail(Code::kCorruptModel, "its num_scan_inputs does not fit its inputs and outputs");
  }
  if (n.opset() < 9) return BatchedScan(n, proto, scanned);

  const size_t states = n.input_count() - scanned;
  const Ints input_axes = TakeList(n, "scan_input_axes", scanned);
  n.Emit(ScanSpec(n, proto, Joined(InputsFrom(n, 0), n.Captures()), states, input_axes,
                  TakeList(n, "scan_input_directions", scanned)));
  const Ints axes = TakeList(n, "scan_output_axes", proto.outputs.size() - states);
  const Ints backwards = TakeList(n, "scan_output_directions", axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    Value* y = n.result(states + i);
    if (backwards[i] != 0) {
      y = n.Helper("StridedSliceV2",
                   {y, n.IntList({-1}), n.IntList({INT64_MIN}), n.IntList({0}), n.IntList({-1})});
    }
    if (axes[i] != 0) y = n.Helper("MoveAxis", {y}, {{"source", 0}, {"destination", axes[i]}});
    n.SetResult(states + i, {y});
  }
}

std::vector<Rule> ControlRules() { return {{"If", If}, {"Loop", Loop}, {"Scan", Scan}}; }

const ImportRules kRules(ControlRules);

}  // namespace
}  // namespace ge::onnx
