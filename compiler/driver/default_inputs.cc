#include "compiler/driver/default_inputs.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "compiler/console/console.h"
#include "compiler/driver/core_graph.h"
#include "compiler/ir/op_def.h"
#include "compiler/ops/inference.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Names = std::vector<std::string>;
using Values = std::unordered_map<std::string, Tensor>;

// Each try imports the model and runs the passes again.
constexpr int kMostTries = 16;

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

// The defaults without which a reader has no type, such as its axes. There they become constants.
std::unordered_set<std::string> SettleTypes(Graph& graph, const Values& values) {
  std::unordered_set<std::string> needed;
  for (Node* node : graph.SortedOperations()) {
    // A user's rule, also in a subgraph, may fail in a way that ends the compile.
    if (node->def().custom != nullptr || node->subgraph_count() > 0) continue;
    const auto has_type = [&] { return TryInferNode(*node, OnError::kSkip); };
    if (has_type()) continue;
    std::vector<std::pair<size_t, Value*>> replaced;
    for (size_t port = 0; port < node->inputs().size(); ++port) {
      Value* input = node->input(port);
      if (input == nullptr || !input->producer().Is("Data")) continue;
      const auto found = values.find(input->producer().name());
      if (found == values.end()) continue;
      replaced.emplace_back(port, input);
      graph.SetInput(*node, port, graph.AddConst(found->second));
    }
    if (replaced.empty() || !has_type()) continue;
    for (const auto& [port, input] : replaced) {
      Value* constant = node->input(port);
      graph.SetInput(*node, port, input);
      if (has_type()) continue;
      needed.insert(input->producer().name());
      graph.SetInput(*node, port, constant);
    }
    has_type();
  }
  return needed;
}

class Search {
 public:
  Search(const Graph& model, const Values& values, const DefaultInputs::Stages& stages,
         const LoweringOptions& options)
      : model_(model), values_(values), stages_(stages), options_(options) {}

  // All at once, since nearly always all can be fed. Failing that, without those that inference
  // blames. It sees no need that is a pass's or is indirect; those are found by halves.
  void Add(Names more) {
    if (more.empty()) return;
    if (++tries_ > kMostTries) {
      untried_.insert(untried_.end(), more.begin(), more.end());
      return;
    }
    Names names = fed_;
    names.insert(names.end(), more.begin(), more.end());
    const std::optional<Obstacle> obstacle = TryWith(names);
    if (!obstacle) {
      fed_ = std::move(names);
      return;
    }
    // No default is to blame if the model fails with them all as constants.
    if (tries_ == 1) CoreGraphOf(model_, options_);
    if (more.size() == 1 || !stages_.prepare) return Fix(more, obstacle->reason);
    const auto blamed = std::ranges::stable_partition(
        more, [&](const std::string& name) { return !obstacle->inputs.contains(name); });
    if (!blamed.empty()) {
      Fix(blamed, obstacle->reason);
      return Add({more.begin(), blamed.begin()});
    }
    // What a compile needs is nearly always integers, so floats go first.
    const auto is_float = [&](const std::string& name) {
      return IsFloat(values_.at(name).dtype());
    };
    auto cut = std::ranges::stable_partition(more, is_float).begin();
    if (cut == more.begin() || cut == more.end()) cut = more.begin() + std::ssize(more) / 2;
    Add({more.begin(), cut});
    Add({cut, more.end()});
  }

  void FixUntried() {
    if (!untried_.empty()) Fix(untried_, "the compile needs too many defaults to try each one");
  }

  const Names& fed() const { return fed_; }
  Defaults& defaults() { return defaults_; }

 private:
  std::optional<Obstacle> TryWith(const Names& names) {
    std::unique_ptr<Graph> graph;
    bool prepared = false;
    try {
      graph = stages_.import(names);
      const std::vector<Node*> inputs = graph->InputNodes();
      const bool read = std::ranges::any_of(std::span(inputs).last(names.size()), [](Node* input) {
        return !input->output()->uses().empty();
      });
      if (read && !stages_.prepare) return {{"--max_error and --target work on its value"}};
      if (read) {
        stages_.prepare(*graph);
        if (!HasPortsOf(*graph, model_, names))
          return {{"with it as an input, the passes leave the model other inputs or outputs"}};
        prepared = true;
        CoreGraphOf(*graph, options_);
      }
      defaults_.fed = std::move(graph);
      defaults_.read = read;
      return std::nullopt;
    } catch (const Error& error) {
      const Code code = error.code();
      if (code != Code::kUnsupported && code != Code::kShapeMismatch &&
          code != Code::kInvalidGraph && code != Code::kLimitExceeded &&
          code != Code::kPluginFailed) {
        throw;
      }
      return {{error.what(), prepared ? SettleTypes(*graph, values_) : Obstacle().inputs}};
    }
  }

  void Fix(std::span<const std::string> names, std::string_view reason) {
    PrintLine(rt2::Text("Note: input '{}' keeps its default{}, and cannot be fed: {}", names[0],
                        names.size() > 1 ? rt2::Text(", like {} more", names.size() - 1) : "",
                        reason));
    defaults_.fixed.insert(defaults_.fixed.end(), names.begin(), names.end());
  }

  const Graph& model_;
  const Values& values_;
  const DefaultInputs::Stages& stages_;
  const LoweringOptions& options_;
  int tries_ = 0;
  Names fed_;
  Names untried_;
  Defaults defaults_;
};

}  // namespace

void DefaultInputs::Note(const std::string& name, std::optional<Tensor> value) {
  (value ? names_ : weights_).push_back(name);
  if (value) values_.emplace(name, *std::move(value));
}

Defaults DefaultInputs::Choose(const Graph& model, const Stages& stages,
                               const LoweringOptions& options) const {
  Search search(model, values_, stages, options);
  search.defaults().fixed = weights_;
  search.Add(names_);
  search.FixUntried();
  Defaults defaults = std::move(search.defaults());
  const std::unordered_set<std::string_view> fed(search.fed().begin(), search.fed().end());
  for (const std::string& name : names_) {
    if (fed.contains(name)) defaults.values.push_back(values_.at(name));
  }
  return defaults;
}

}  // namespace ge
