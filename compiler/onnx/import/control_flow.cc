#include "compiler/onnx/import/control_flow.h"

#include <algorithm>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/unrolled_from.h"
#include "compiler/onnx/import/passage.h"
#include "compiler/onnx/import/trip_weights.h"

namespace ge::onnx {
namespace {

using rt2::Code;

// Unrolling saves each trip's overhead, and lets rewrites and NPUs work across trips. It costs
// compile time and plan size, which these bound.
constexpr int64_t kMostUnrolledTrips = 16;
constexpr NodeId kMostUnrolledNodes = 4096;
constexpr NodeId kLargestGraphToUnrollIn = 1'000'000;

// Ends an attempt to unroll a loop, and those around it.
struct NotPlain : std::exception {};

Value* TensorOf(const Site& site, const Binding& result) {
  if (result.tensor != nullptr) return result.tensor;
  site.Fail(Code::kCorruptModel, "the condition of its body, and what it stacks, must be tensors");
}

Bindings RunBody(const LoopForm& loop, const Trip& trip) {
  Bindings results = loop.body(trip);
  if (results.size() <= loop.carried.size()) {
    trip.site.Fail(Code::kCorruptModel,
                   rt2::Text("its body has {} outputs, and must have at least {}", results.size(),
                             loop.carried.size() + 1));
  }
  return results;
}

// A seed moves on with the trip of its Loop, and packed sequences change in place only in one.
void RequirePlain(const Graph& graph, NodeId first) {
  if (DrawsFromSeed(graph, first)) throw NotPlain();
  for (NodeId id = first; id < graph.id_limit(); ++id) {
    const Node* node = graph.Find(id);
    if (node != nullptr && (node->type().starts_with("Sequence") || node->Is("ConcatFromSequence")))
      throw NotPlain();
  }
}

void NoteOrigin(const Site& site, NodeId first) {
  for (NodeId id = first; id < site.graph.id_limit() && !site.name.empty(); ++id) {
    Node* node = site.graph.Find(id);
    if (node == nullptr || node->removed() || node->Is("Const") || node->Is("Data")) continue;
    const auto* inner = std::get_if<std::vector<std::string>>(node->FindAttr(kUnrolledFrom));
    std::vector<std::string> names = inner != nullptr ? *inner : std::vector<std::string>();
    names.push_back(site.name);
    site.graph.SetAttr(*node, kUnrolledFrom, std::move(names));
  }
}

Bindings Unroll(const Site& site, const LoopForm& loop) {
  const std::optional<int64_t> count = loop.trips ? site.KnownInt(loop.trips) : std::nullopt;
  if (!count || *count < 1 || *count > kMostUnrolledTrips) throw NotPlain();
  if (loop.condition != nullptr && site.KnownInt(loop.condition).value_or(0) == 0) throw NotPlain();
  const NodeId first = site.graph.id_limit();
  if (first > kLargestGraphToUnrollIn) throw NotPlain();
  Bindings carried = loop.carried;
  std::vector<Values> stacks;
  TripWeights weights(site.model);
  for (int64_t number = 0; number < *count; ++number) {
    const NodeId first_of_trip = site.graph.id_limit();
    Value* index = site.Int(number);
    const Bindings results = RunBody(loop, {site, index, site.Bool(true), carried});
    RequirePlain(site.graph, first_of_trip);
    if (site.graph.id_limit() - first > kMostUnrolledNodes) throw NotPlain();
    weights.AddTrip(site.graph, first_of_trip, index, carried);
    if (weights.Multiplied()) throw NotPlain();
    std::copy_n(results.begin() + 1, carried.size(), carried.begin());
    const std::span rows = std::span(results).subspan(1 + carried.size());
    stacks.resize(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) stacks[i].push_back(TensorOf(site, rows[i]));
    if (loop.condition == nullptr) continue;
    const std::optional<int64_t> again = site.KnownInt(TensorOf(site, results[0]));
    if (!again) throw NotPlain();
    if (*again == 0) break;
  }
  for (const Values& rows : stacks)
    carried.push_back({site.Add("Pack", rows, {{"axis", 0}, {"N", std::ssize(rows)}})});
  NoteOrigin(site, first);
  return carried;
}

std::optional<Bindings> TryUnroll(const Site& site, const LoopForm& loop) {
  const NodeId first = site.graph.id_limit();
  std::optional<Bindings> results;
  site.model.set_unrolling(true);
  try {
    results = Unroll(site, loop);
  } catch (const NotPlain&) {
    site.RemoveFrom(first);
  }
  site.model.set_unrolling(false);
  return results;
}

// Nothing if a trip changes the form of a carried value; `passages` have then been widened.
std::optional<Bindings> TryAddLoop(const Site& site, const LoopForm& loop,
                                   std::vector<Passage>& passages) {
  Values initial;
  for (size_t i = 0; i < passages.size(); ++i) passages[i].Send(site, loop.carried[i], initial);
  auto body = std::make_unique<Graph>(std::string(loop.body_name));
  const Site inside = site.In(*body);
  const Captures captures(site, {body.get()});
  Trip trip = {inside, body->AddInput("trip", {}), body->AddInput("condition", {})};
  Values arguments;
  for (const Value* value : initial) arguments.push_back(AddArgument(inside, *value));
  std::span<Value* const> unread = arguments;
  for (const Passage& passage : passages) trip.carried.push_back(passage.Receive(inside, unread));

  const Bindings results = RunBody(loop, trip);
  const std::vector<Passage> tried = passages;
  for (size_t i = 0; i < passages.size(); ++i)
    passages[i] = passages[i].Widened(site, Passage(results[1 + i]));
  if (passages != tried) {
    site.model.Discard(std::move(body));
    return std::nullopt;
  }
  Values outputs = {TensorOf(site, results[0])};
  for (size_t i = 0; i < passages.size(); ++i) passages[i].Send(inside, results[1 + i], outputs);
  for (const Binding& row : std::span(results).subspan(1 + passages.size()))
    outputs.push_back(TensorOf(site, row));
  body->SetOutputs(outputs);

  NodeSpec spec = {.type = "Loop",
                   .inputs = {loop.trips, loop.condition},
                   .attrs = {{"num_carried", std::ssize(initial)}},
                   .output_count = outputs.size() - 1};
  spec.inputs.insert(spec.inputs.end(), initial.begin(), initial.end());
  spec.inputs.insert(spec.inputs.end(), captures.values().begin(), captures.values().end());
  spec.subgraphs.push_back(std::move(body));
  outputs = site.AddAll(std::move(spec));
  unread = outputs;
  Bindings finals;
  for (const Passage& passage : passages) finals.push_back(passage.Receive(site, unread));
  for (Value* stack : unread) finals.push_back({stack});
  return finals;
}

}  // namespace

Bindings AddLoop(const Site& site, const LoopForm& loop) {
  if (site.model.unrolling()) return Unroll(site, loop);
  std::optional<Bindings> results = TryUnroll(site, loop);
  std::vector<Passage> passages;
  for (const Binding& binding : loop.carried) passages.emplace_back(binding);
  while (!results) results = TryAddLoop(site, loop, passages);
  return *std::move(results);
}

Bindings AddIf(const Site& site, Value* condition, const Branch& then, const Branch& otherwise) {
  if (site.model.unrolling()) {
    const std::optional<int64_t> taken = site.KnownInt(condition);
    if (!taken) throw NotPlain();
    const NodeId first = site.graph.id_limit();
    Bindings results = (*taken != 0 ? then : otherwise).body(site);
    NoteOrigin(site, first);
    return results;
  }
  NodeSpec spec = {.type = "If", .inputs = {condition}};
  for (const Branch* branch : {&then, &otherwise})
    spec.subgraphs.push_back(std::make_unique<Graph>(std::string(branch->name)));
  const Site first = site.In(*spec.subgraphs[0]);
  const Site second = site.In(*spec.subgraphs[1]);
  const Captures captures(site, {&first.graph, &second.graph});
  const Bindings first_results = then.body(first);
  const Bindings second_results = otherwise.body(second);
  if (first_results.size() != second_results.size()) {
    site.Fail(Code::kCorruptModel, rt2::Text("its branches have {} and {} outputs",
                                             first_results.size(), second_results.size()));
  }
  std::vector<Passage> passages;
  Values first_outputs;
  Values second_outputs;
  for (size_t port = 0; port < first_results.size(); ++port) {
    passages.push_back(Passage(first_results[port]).Widened(site, Passage(second_results[port])));
    passages.back().Send(first, first_results[port], first_outputs);
    passages.back().Send(second, second_results[port], second_outputs);
  }
  first.graph.SetOutputs(first_outputs);
  second.graph.SetOutputs(second_outputs);
  spec.output_count = first_outputs.size();
  spec.inputs.insert(spec.inputs.end(), captures.values().begin(), captures.values().end());
  const Values outputs = site.AddAll(std::move(spec));
  std::span<Value* const> unread = outputs;
  Bindings results;
  for (const Passage& passage : passages) results.push_back(passage.Receive(site, unread));
  return results;
}

}  // namespace ge::onnx
