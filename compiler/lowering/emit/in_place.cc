#include "compiler/lowering/emit/in_place.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ops/core/control_flow.h"

namespace ge {
namespace {

// The number of the subgraph's input that its output always is, if any.
std::optional<size_t> PassedInput(const Graph& graph, size_t output) {
  const Value* value = graph.outputs()[output];
  while (const std::optional<size_t> port = PassedPort(*value)) {
    value = value->producer().input(*port);
  }
  const Node& source = value->producer();
  return source.Is("Data") ? std::optional<size_t>(source.attr<int64_t>("index")) : std::nullopt;
}

// Whether the other parts follow the first one in row-major memory.
bool Appends(const Node& node) {
  if (!node.Is("ConcatD")) return false;
  const Dims& dims = node.output()->dims();
  const size_t axis = AxisFromStart(node.attr<int64_t>("concat_dim"), dims.size());
  return Product(std::span(dims).first(axis)) == 1;
}

bool MayBeUpdateOf(const Value& result, const Value& input) {
  return result.type().known() && result.dtype() == input.dtype() && result.rank() == input.rank();
}

}  // namespace

bool IsScatter(const Node& node) { return node.Is("ScatterND") || node.Is("ScatterElements"); }

std::optional<size_t> PassedPort(const Value& result) {
  const Node& node = result.producer();
  const size_t port = result.port();
  if (node.Is("If")) {
    const std::optional<size_t> input = PassedInput(node.subgraph(0), port);
    if (input && input == PassedInput(node.subgraph(1), port)) return *input + 1;
  } else if (node.Is("Loop") && port < CarriedCount(node)) {
    const size_t input = kFirstCarriedInput + port;
    if (input == PassedInput(node.subgraph(0), kFirstCarriedResult + port)) return input;
  }
  return std::nullopt;
}

std::vector<bool> FindUpdates(const Graph& graph, std::span<const size_t> owned_inputs) {
  if (owned_inputs.empty()) return {};
  std::unordered_set<const Value*> in_variable;
  const std::vector<Node*> inputs = graph.InputNodes();
  for (const size_t index : owned_inputs) in_variable.insert(inputs[index]->output());
  std::vector<bool> updates(graph.id_limit());
  for (const Node* node : graph.SortedOperations()) {
    if (node->subgraph_count() > 0) {
      for (const Value* result : node->outputs()) {
        const auto is_source = [&](const Value* input) {
          return in_variable.contains(input) && MayBeUpdateOf(*result, *input);
        };
        if (result->uses().empty() || std::ranges::none_of(node->inputs(), is_source)) continue;
        in_variable.insert(result);
        if (!PassedPort(*result)) updates[node->id()] = true;
      }
    } else if (in_variable.contains(node->input(0))) {
      updates[node->id()] = IsScatter(*node) || Appends(*node);
      const bool is_view = node->Is("Reshape") || node->Is("Transpose") || node->Is("Window");
      if (updates[node->id()] || is_view) in_variable.insert(node->output());
    }
  }
  return updates;
}

void OwnedBuffers::SetSchedule(const Graph& graph, std::span<const Chain> chains) {
  turns_.assign(graph.id_limit(), 0);
  for (size_t turn = 0; turn < chains.size(); ++turn) {
    for (const Node* node : chains[turn]) turns_[node->id()] = turn;
  }
  turns_[graph.net_output()->id()] = chains.size();
}

void OwnedBuffers::NoteView(const Value& value, const View& view) {
  Buffer* buffer = view.present() ? Find(view.buffer) : nullptr;
  if (buffer == nullptr) return;
  size_t last_turn = 0;
  for (const Use& use : value.uses()) last_turn = std::max(last_turn, turns_[use.node->id()]);
  buffer->residents.push_back({&value, last_turn});
}

OwnedBuffers::Buffer* OwnedBuffers::Find(BufferId buffer) {
  const auto found = buffers_.find(buffer);
  return found != buffers_.end() ? &found->second : nullptr;
}

bool OwnedBuffers::StartsVariable(const View& view) const {
  const auto found = buffers_.find(view.buffer);
  return found != buffers_.end() && found->second.reserved_bytes && view.offset == 0 &&
         view.IsDense();
}

bool OwnedBuffers::IsStillNeeded(const Resident& resident, const Node& node, size_t port) const {
  if (resident.last_turn != turns_[node.id()]) return resident.last_turn > turns_[node.id()];
  return std::ranges::any_of(resident.value->uses(),
                             [&](const Use& use) { return use.node == &node && use.port != port; });
}

}  // namespace ge
