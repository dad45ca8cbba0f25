// If, Loop and Scan. Their subgraphs get their types when the graph is inferred.
#include <optional>
#include <span>
#include <string_view>

#include "compiler/onnx/import/control_flow.h"
#include "compiler/onnx/import/rule.h"

namespace ge::onnx {
namespace {

using rt2::Code;

void SetResults(NodeImport& n, const Bindings& results) {
  for (size_t port = 0; port < results.size(); ++port) n.SetResult(port, results[port]);
}

Bindings Joined(Bindings front, const Bindings& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Bindings Tensors(std::span<Value* const> values) {
  Bindings bindings;
  for (Value* value : values) bindings.push_back({value});
  return bindings;
}

Values InputsFrom(const NodeImport& n, size_t first) {
  Values values;
  for (size_t port = first; port < n.input_count(); ++port) values.push_back(n.input(port));
  return values;
}

void If(NodeImport& n) {
  const auto branch = [&](std::string_view key) {
    const GraphProto& proto = n.TakeGraph(key);
    return Branch{proto.name,
                  [&n, &proto](const Site& site) { return n.ImportBody(proto, site, {}); }};
  };
  const Branch then = branch("then_branch");
  const Branch otherwise = branch("else_branch");
  SetResults(n, AddIf(n.site(), n.input(0), then, otherwise));
}

// Some exporters declare the counter or the condition as a vector of one, and rely on that.
Binding AsDeclared(const Site& site, Value* scalar, const GraphProto& body, size_t port) {
  const bool is_vector =
      port < body.inputs.size() && body.inputs[port].shape && !body.inputs[port].shape->empty();
  return {is_vector ? site.Add("Unsqueeze", {scalar}, {{"axes", Ints{0}}}) : scalar};
}

void Loop(NodeImport& n) {
  const GraphProto& proto = n.TakeGraph("body");
  const Site site = n.site();
  Bindings carried;
  for (size_t port = 2; port < n.input_count(); ++port) carried.push_back(n.binding(port));
  // Without a condition ONNX's text ignores the body's. ONNX Runtime obeys it, and models rely on
  // that.
  Value* condition = n.optional(1) != nullptr ? n.input(1) : site.Bool(true);
  const auto body = [&](const Trip& trip) {
    const Bindings own = {AsDeclared(trip.site, trip.index, proto, 0),
                          AsDeclared(trip.site, trip.condition, proto, 1)};
    return n.ImportBody(proto, trip.site, Joined(own, trip.carried));
  };
  SetResults(n, AddLoop(site, {proto.name, n.optional(0), condition, carried, body}));
}

Value* SliceOf(const Trip& trip, Value* x, int64_t axis, bool backwards) {
  const Site& site = trip.site;
  Value* index = backwards ? site.Add("Sub", {site.Int(-1), trip.index}) : trip.index;
  return site.Add("GatherV2", {x, index, site.Int(axis)});
}

Ints TakeList(NodeImport& n, std::string_view key, size_t count) {
  Ints list = n.Take(key, Ints(count, 0));
  if (list.size() != count) n.Fail(Code::kCorruptModel, "`{}` must hold {} numbers", key, count);
  return list;
}

// `inputs` are the states, and then what is scanned.
Bindings AddScan(const NodeImport& n, const Site& site, const GraphProto& proto,
                 std::span<Value* const> inputs, const Ints& axes, const Ints& backwards) {
  const size_t states = inputs.size() - axes.size();
  const auto body = [&](const Trip& trip) {
    Bindings arguments = trip.carried;
    for (size_t i = 0; i < axes.size(); ++i)
      arguments.push_back({SliceOf(trip, inputs[states + i], axes[i], backwards[i] != 0)});
    return Joined({Binding{trip.condition}}, n.ImportBody(proto, trip.site, arguments));
  };
  return AddLoop(site, {proto.name, site.SizeOf(inputs[states], axes[0]), nullptr,
                        Tensors(inputs.first(states)), body});
}

// In opset 8 every input and output had a batch axis before the others.
void BatchedScan(NodeImport& n, const GraphProto& proto, size_t scanned) {
  if (n.optional(0) != nullptr)
    n.Fail(Code::kUnsupported, "sequence_lens is not supported; convert the model to opset 9");
  const Values own = InputsFrom(n, 1);
  const Ints backwards = TakeList(n, "directions", scanned);
  const auto body = [&](const Trip& trip) {
    Values inputs;
    for (Value* input : own) inputs.push_back(SliceOf(trip, input, 0, false));
    return Joined({Binding{trip.condition}},
                  AddScan(n, trip.site, proto, inputs, Ints(scanned, 0), backwards));
  };
  SetResults(n, AddLoop(n.site(), {"batch", n.site().SizeOf(own[0], 0), nullptr, {}, body}));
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
  SetResults(n, AddScan(n, n.site(), proto, InputsFrom(n, 0), input_axes,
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
