// If, Loop and Scan. Their subgraphs get their types when the graph is inferred.
#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/onnx/import/control_flow.h"
#include "compiler/onnx/import/rule.h"
#include "compiler/onnx/proto/data_types.h"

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

// Some exporters declare the counter or the condition as a vector of one, and rely on that. Where
// the body declares no shape, `otherwise` holds.
bool DeclaresVector(const GraphProto& body, size_t port, bool otherwise) {
  const bool has_shape = port < body.inputs.size() && body.inputs[port].shape;
  return has_shape ? !body.inputs[port].shape->empty() : otherwise;
}

Binding ScalarOrVector(const Site& site, Value* scalar, bool is_vector) {
  return {is_vector ? site.Add("Unsqueeze", {scalar}, {{"axes", Ints{0}}}) : scalar};
}

// What a loop of no trips stacks, by the types that its body declares. Empty if one is lacking.
std::vector<Tensor> EmptyStacks(const GraphProto& body, size_t carried) {
  std::vector<Tensor> stacks;
  for (size_t port = 1 + carried; port < body.outputs.size(); ++port) {
    const ValueInfoProto& row = body.outputs[port];
    const std::optional<DataType> dtype = DataTypeFromOnnx(row.element_type);
    if (!dtype || !row.shape) return {};
    Ints shape = {0};
    for (const DimensionProto& axis : *row.shape)
      shape.push_back(std::max<int64_t>(axis.size.value_or(0), 0));
    stacks.push_back(Tensor::FromInts(*dtype, std::move(shape), {}));
  }
  return stacks;
}

// While a sequence is still empty, a body that reads it cannot tell the types of its stacks. An If
// then has them from its other branch.
Bindings AddLoopIfEntered(const Site& site, const LoopForm& loop,
                          const std::vector<Tensor>& empty_stacks) {
  Value* enters = loop.condition;
  if (loop.trips != nullptr)
    enters = site.Add("LogicalAnd", {enters, site.Add("Less", {site.Int(0), loop.trips})});
  const auto run = [&](const Site& inside) { return AddLoop(inside, loop); };
  const auto skip = [&](const Site& inside) {
    Bindings results = loop.carried;
    for (const Tensor& stack : empty_stacks) results.push_back({inside.graph.AddConst(stack)});
    return results;
  };
  return AddIf(site, enters, {"entered", run}, {"skipped", skip});
}

void Loop(NodeImport& n) {
  const GraphProto& proto = n.TakeGraph("body");
  const Site site = n.site();
  Bindings carried;
  for (size_t port = 2; port < n.input_count(); ++port) carried.push_back(n.binding(port));
  // Without a condition ONNX's text ignores the body's. ONNX Runtime obeys it, and models rely on
  // that.
  Value* condition = n.optional(1) != nullptr ? n.input(1) : site.Bool(true);
  const bool index_is_vector = DeclaresVector(proto, 0, false);
  const bool condition_is_vector = DeclaresVector(proto, 1, n.RankOf(condition) == 1);
  const auto body = [&](const Trip& trip) {
    const Bindings own = {ScalarOrVector(trip.site, trip.index, index_is_vector),
                          ScalarOrVector(trip.site, trip.condition, condition_is_vector)};
    return n.ImportBody(proto, trip.site, Joined(own, trip.carried));
  };
  const LoopForm loop = {proto.name, n.optional(0), condition, carried, body};
  const bool is_inner = site.model.open_subgraphs().contains(&site.graph);
  const std::vector<Tensor> stacks = is_inner && n.ReadsPackedSequence()
                                         ? EmptyStacks(proto, carried.size())
                                         : std::vector<Tensor>();
  SetResults(n, stacks.empty() ? AddLoop(site, loop) : AddLoopIfEntered(site, loop, stacks));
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

// x. A run fails unless it has `length` slices along `axis`.
Value* OfLength(const Site& site, Value* x, int64_t axis, Value* length) {
  const NodeId first = site.graph.id_limit();
  Value* equal = site.Add("Equal", {site.SizeOf(x, axis), length});
  if (site.KnownInt(equal) != 1)
    return site.Add("Require", {x, equal},
                    {{"message", "the inputs that it scans differ in length"}});
  site.RemoveFrom(first);
  return x;
}

// `inputs` are the states, and then what is scanned.
Bindings AddScan(const NodeImport& n, const Site& site, const GraphProto& proto,
                 std::span<Value* const> inputs, const Ints& axes, const Ints& backwards) {
  const size_t states = inputs.size() - axes.size();
  Value* length = site.SizeOf(inputs[states], axes[0]);
  Values scanned = {inputs[states]};
  for (size_t i = 1; i < axes.size(); ++i)
    scanned.push_back(OfLength(site, inputs[states + i], axes[i], length));
  const auto body = [&](const Trip& trip) {
    Bindings arguments = trip.carried;
    for (size_t i = 0; i < axes.size(); ++i)
      arguments.push_back({SliceOf(trip, scanned[i], axes[i], backwards[i] != 0)});
    return Joined({Binding{trip.condition}}, n.ImportBody(proto, trip.site, arguments));
  };
  return AddLoop(site, {proto.name, length, nullptr, Tensors(inputs.first(states)), body});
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
