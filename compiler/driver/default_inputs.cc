#include "compiler/driver/default_inputs.h"

#include <algorithm>
#include <span>
#include <unordered_set>
#include <utility>

#include "compiler/console/console.h"
#include "compiler/driver/core_graph.h"
#include "compiler/ops/inference.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Names = std::vector<std::string>;
using Values = std::unordered_map<std::string, Tensor>;

struct Obstacle {
  std::string reason;
  std::unordered_set<std::string> inputs;  // Those that are known to cause it.
};

// A pass may add or remove inputs and outputs, and need not do the same in both graphs.
bool HasPortsOf(const Graph& fed, const Graph& model, const Names& defaults) {
  const std::vector<Node*> own = model.InputNodes();
  const std::vector<Node*> inputs = fed.InputNodes();
  const auto same_input = [](const Node* a, const Node* b) {
    return a->name() == b->name() && a->output()->dtype() == b->output()->dtype();
  };
  const auto same_type = [](const Value* a, const Value* b) {
    return !a->type().known() || !b->type().known() || a->dtype() == b->dtype();
  };
  return inputs.size() == own.size() + defaults.size() &&
         std::equal(own.begin(), own.end(), inputs.begin(), same_input) &&
         fed.output_names() == model.output_names() &&
         std::ranges::equal(fed.outputs(), model.outputs(), same_type);
}

// The integer defaults without which a reader has no type, such as its axes. They become constants.
std::unordered_set<std::string> SettleTypes(Graph& graph, const Values& values) {
  std::unordered_set<std::string> needed;
  for (Node* node : graph.SortedOperations()) {
    if (TryInferNode(*node, OnError::kSkip)) continue;
    for (size_t port = 0; port < node->inputs().size(); ++port) {
      Value* input = node->input(port);
      if (input == nullptr || !input->producer().Is("Data") || IsFloat(input->dtype())) continue;
      const auto found = values.find(input->producer().name());
      if (found == values.end()) continue;
      needed.insert(found->first);
      graph.ReplaceUses(*input, *graph.AddConst(found->second));
    }
    TryInferNode(*node, OnError::kSkip);
  }
  return needed;
}

// Gives `defaults` the graph in which `names` are inputs, unless something stands in the way.
std::optional<Obstacle> Feed(const Names& names, const Values& values, const Graph& model,
                             const DefaultInputs::Stages& stages, const LoweringOptions& options,
                             Defaults& defaults) {
  std::unique_ptr<Graph> graph;
  bool prepared = false;
  try {
    graph = stages.import(names);
    const std::vector<Node*> inputs = graph->InputNodes();
    if (std::ranges::any_of(std::span(inputs).last(names.size()),
                            [](Node* input) { return !input->output()->uses().empty(); })) {
      if (!stages.prepare)
        return {{"--max_error and --target work on its value", {names.begin(), names.end()}}};
      stages.prepare(*graph);
      if (!HasPortsOf(*graph, model, names))
        return {{"with it as an input, the passes leave the model other inputs or outputs"}};
      prepared = true;
      CoreGraphOf(*graph, options);
    }
  } catch (const Error& error) {
    const Code code = error.code();
    if (code != Code::kUnsupported && code != Code::kShapeMismatch && code != Code::kInvalidGraph &&
        code != Code::kLimitExceeded && code != Code::kPluginFailed) {
      throw;
    }
    CoreGraphOf(model, options);  // No default is to blame if this fails too.
    return {{error.what(), prepared ? SettleTypes(*graph, values) : Obstacle().inputs}};
  }
  defaults.fed = std::move(graph);
  defaults.read = prepared;
  return std::nullopt;
}

}  // namespace

void DefaultInputs::Note(const std::string& name, std::optional<Tensor> value) {
  (value ? names_ : weights_).push_back(name);
  if (value) values_.emplace(name, *std::move(value));
}

Defaults DefaultInputs::Choose(const Graph& model, const Stages& stages,
                               const LoweringOptions& options) const {
  Defaults defaults = {.fixed = weights_};
  Names names = names_;
  while (!names.empty()) {
    const std::optional<Obstacle> obstacle = Feed(names, values_, model, stages, options, defaults);
    if (!obstacle) break;
    // Failing a known cause, it is nearly always an integer.
    const auto guilt = [&](const std::string& name) {
      return obstacle->inputs.contains(name) ? 2 : IsFloat(values_.at(name).dtype()) ? 0 : 1;
    };
    const int most = guilt(std::ranges::max(names, {}, guilt));
    const auto fixed = std::ranges::stable_partition(
        names, [&](const std::string& name) { return guilt(name) < most; });
    PrintLine(rt2::Text("Note: input '{}' keeps its default{}, and cannot be fed: {}", fixed[0],
                        fixed.size() > 1 ? rt2::Text(", like {} more", fixed.size() - 1) : "",
                        obstacle->reason));
    defaults.fixed.insert(defaults.fixed.end(), fixed.begin(), fixed.end());
    names.erase(fixed.begin(), fixed.end());
  }
  for (const std::string& name : names) defaults.values.push_back(values_.at(name));
  return defaults;
}

}  // namespace ge
