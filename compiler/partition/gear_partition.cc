#include "compiler/partition/gear_partition.h"

#include <algorithm>
#include <utility>

#include "compiler/ops/liveness.h"
#include "runtime_rt2/base/printable.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using rt2::Text;

// The symbols of sizes that depend on data mean nothing to the user.
std::string TypeText(const Value* value) {
  if (value == nullptr) return "none";
  if (!value->type().known()) return ToString(value->type());
  const auto text = [](Expr size) { return size.is_constant() ? ToString(size) : "?"; };
  return Text("{}[{}]", Name(value->dtype()), rt2::Join(value->dims(), ",", text));
}

std::string Signature(const Node& node) {
  static constexpr size_t kMaxShown = 8;
  const auto list = [](std::span<Value* const> values) {
    return rt2::Join(values.first(std::min(values.size(), kMaxShown)), ", ", TypeText) +
           (values.size() > kMaxShown ? ", ..." : "");
  };
  return Text("{} -> {}", list(node.inputs()), list(node.outputs()));
}

std::string InputShapes(const Graph& graph) {
  return rt2::Join(graph.InputNodes(), ";", [](const Node* input) {
    return Text("{}:{}", input->name(), rt2::Join(*Constants(input->output()->dims()), ","));
  });
}

}  // namespace

std::string GearPartition::PlacedPart::Label() const {
  return Text("{} ('{}' to '{}')", code.name, rt2::Printable(part.nodes.front()->name()),
              rt2::Printable(part.nodes.back()->name()));
}

GearPartition::GearPartition(std::unique_ptr<Graph> graph, const std::set<std::string>& kept_nodes)
    : graph_(std::move(graph)), operations_(*graph_), refusals_(graph_->id_limit()) {
  for (const Operation& operation : operations_.all()) {
    const Node& node = *operation.node;
    Refuse(node, Obstacle(node));
    if (kept_nodes.contains(node.name())) Refuse(node, "--keep_dtype names it");
    if (WeightBytes(operations_, node) > kMaxWeightBytes)
      Refuse(node, "its weights are too large for one ONNX message; split it");
  }
}

void GearPartition::Refuse(const Node& node, std::string reason) {
  if (refusals_[node.id()].empty()) refusals_[node.id()] = std::move(reason);
}

bool GearPartition::Refuses(std::string_view type) const {
  return std::ranges::any_of(operations_.all(), [&](const Operation& operation) {
    return operation.node->Is(type) && !refusals_[operation.node->id()].empty();
  });
}

std::map<const Node*, const Node*> GearPartition::RefusedGroups() const {
  std::map<const Node*, const Node*> groups;
  for (const Operation& operation : operations_.all()) {
    if (operation.group != nullptr && !refusals_[operation.node->id()].empty())
      groups.emplace(operation.group, operation.node);
  }
  return groups;
}

void GearPartition::Recut(const std::optional<PartCosts>& costs) {
  while (!TryCut(costs)) {
  }
}

// False if it has found nodes that cannot be exported.
bool GearPartition::TryCut(const std::optional<PartCosts>& costs) {
  const std::map<const Node*, const Node*> groups = RefusedGroups();
  std::vector<bool> refused(refusals_.size());
  for (const Operation& operation : operations_.all()) {
    const NodeId id = operation.node->id();
    refused[id] = !refusals_[id].empty() || groups.contains(operation.group);
  }
  std::map<const Node*, PlacedPart> earlier;
  for (PlacedPart& placed : std::exchange(parts_, {}))
    earlier.emplace(placed.part.nodes.front(), std::move(placed));
  bool exportable = true;
  for (Part& part : Cut(operations_, refused, costs)) {
    const auto same = earlier.find(part.nodes.front());
    if (same != earlier.end() && same->second.part.nodes == part.nodes) {
      parts_.push_back(std::move(same->second));
      continue;
    }
    PartOutline outline = OutlineOf(operations_, part);
    for (const auto& [node, why] : outline.failures) Refuse(*node, why);
    exportable = exportable && outline.failures.empty();
    parts_.push_back({std::move(part), std::move(outline)});
  }
  return exportable;
}

std::unique_ptr<Graph> GearPartition::WithPartNodes() const {
  std::unique_ptr<Graph> graph = graph_->Clone();
  const auto twin_of = [&](const Value* value) {
    return graph->Find(value->producer().id())->output(value->port());
  };
  std::vector<std::pair<Value*, Value*>> replacements;
  for (const PlacedPart& placed : parts_) {
    std::vector<Value*> inputs;
    for (const Value* input : placed.outline.inputs) inputs.push_back(twin_of(input));
    const Node& node = AddPartNode(*graph, placed.code, inputs, placed.part.outputs);
    for (Value* output : node.outputs())
      replacements.emplace_back(twin_of(placed.part.outputs[output->port()]), output);
  }
  for (const auto& [before, now] : replacements) graph->ReplaceUses(*before, *now);
  for (Node* node : FindLiveNodes(*graph).dead) graph->RemoveNode(*node);
  graph->FreeRemovedNodes();
  return graph;
}

NpuOutcome::Gear GearPartition::Outcome() const {
  NpuOutcome::Gear gear = {.shapes = InputShapes(*graph_)};
  for (const Operation& operation : operations_.all())
    gear.multiply_adds += operation.multiply_adds;
  const auto share_of = [&](double amount) { return amount > 0 ? amount / gear.multiply_adds : 0; };
  std::vector<bool> on_npu(refusals_.size());
  for (const PlacedPart& placed : parts_) {
    gear.parts.push_back({.name = placed.code.name,
                          .share = share_of(placed.part.multiply_adds),
                          .copied_bytes = placed.part.CopiedBytes(),
                          .code_bytes = placed.code.bytes.byte_size(),
                          .from_cache = placed.from_cache});
    for (const Node* node : placed.part.nodes) {
      on_npu[node->id()] = true;
      gear.parts.back().nodes.push_back(node->name());
    }
  }
  const std::map<const Node*, const Node*> groups = RefusedGroups();
  double on_cpu = 0;
  for (const Operation& operation : operations_.all()) {
    const Node& node = *operation.node;
    if (on_npu[node.id()]) continue;
    on_cpu += operation.multiply_adds;
    std::string reason = refusals_[node.id()];
    const bool follows = reason.empty();
    if (follows) {
      const auto group = groups.find(operation.group);
      reason = group != groups.end()
                   ? Text("it is quantised together with '{}'", group->second->name())
                   : "its part would be too small to repay the call and the copies";
    }
    gear.cpu_nodes.push_back({node.name(), node.type(), Signature(node),
                              share_of(operation.multiply_adds), std::move(reason), follows});
  }
  gear.share = parts_.empty() ? 0 : 1 - share_of(on_cpu);
  return gear;
}

}  // namespace ge
