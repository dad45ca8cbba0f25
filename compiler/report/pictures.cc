#include "compiler/report/pictures.h"

#include <span>
#include <unordered_set>

#include "compiler/ir/op_def.h"
#include "compiler/ir/text_form.h"
#include "compiler/report/journal_player.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

std::string AttributesOf(const Node& node) {
  std::vector<std::string> shown;
  for (const AttrDef& def : node.def().attrs) {
    const Attr* value = node.FindAttr(def.name);
    if (value == nullptr || (def.default_value && Identical(*value, *def.default_value))) continue;
    shown.push_back(rt2::Text("{}={}", def.name, ToText(*value, 8)));
  }
  return rt2::Join(shown);
}

// A replayed node has no types, so those come from its twin in the finished graph.
DrawnNode Draw(const Node& node, const Graph& finished, bool outside) {
  const bool is_typed = node.output_count() > 0 && node.output()->type().known();
  const Node& typed = is_typed ? node : NodeAt(finished, node.id());
  const std::string result = rt2::Join(
      typed.outputs(), ", ", [](const Value* output) { return ToString(output->type()); });
  return {node.id(), node.name(), node.type(), result, AttributesOf(node), {}, outside};
}

std::vector<DrawnNode> DrawWithInputs(std::span<const NodeId> ids, const Graph& graph,
                                      const Graph& finished) {
  std::vector<DrawnNode> drawn;
  std::unordered_set<NodeId> seen(ids.begin(), ids.end());
  for (const NodeId id : ids) {
    const Node* node = graph.Find(id);
    if (node == nullptr) continue;  // Made and replaced between two reports.
    DrawnNode entry = Draw(*node, finished, false);
    for (const Value* input : node->inputs()) {
      if (input == nullptr) continue;
      const Node& producer = input->producer();
      entry.inputs.push_back(producer.id());
      if (seen.insert(producer.id()).second) drawn.push_back(Draw(producer, finished, true));
    }
    drawn.push_back(std::move(entry));
  }
  return drawn;
}

}  // namespace

FusionPicture DrawFusion(const Graph& graph, std::span<const NodeId> before,
                         std::span<const NodeId> after) {
  return {graph.owner() != nullptr ? graph.name() : "", DrawWithInputs(before, graph, graph),
          DrawWithInputs(after, graph, graph)};
}

std::vector<FusionPicture> DrawFusions(const Graph& before, const PassContext& context) {
  std::vector<FusionPicture> pictures;
  if (context.report().fusions.empty()) return pictures;
  JournalPlayer player(before, context.rewriter().journal());
  for (const Fusion& fusion : context.report().fusions) {
    const Graph& finished = GraphAt(context.graph(), fusion.graph);
    FusionPicture& picture = pictures.emplace_back();
    if (!fusion.graph.empty()) picture.graph = finished.name();
    if (const Graph* graph = FindGraph(player.graph(), fusion.graph)) {
      picture.before = DrawWithInputs(fusion.before, *graph, finished);
    }
    player.PlayUntil(fusion.journal_size);
    picture.after = DrawWithInputs(fusion.after, GraphAt(player.graph(), fusion.graph), finished);
  }
  return pictures;
}

}  // namespace ge
