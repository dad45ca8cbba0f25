#include "compiler/driver/default_inputs.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "compiler/console/console.h"
#include "compiler/driver/core_graph.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Names = std::vector<std::string>;

// Each try imports the model and runs the passes again.
constexpr int kMostTries = 16;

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

class Search {
 public:
  Search(const Graph& model, const DefaultInputs::Stages& stages, const LoweringOptions& options)
      : model_(model), stages_(stages), options_(options) {}

  // All at once, since nearly always all can be fed. Failing that, those before `cut` and those
  // after it, and so on by halves.
  void Add(std::span<const std::string> more, size_t cut) {
    if (++tries_ > kMostTries) {
      untried_.insert(untried_.end(), more.begin(), more.end());
      return;
    }
    Names names = fed_;
    names.insert(names.end(), more.begin(), more.end());
    const std::string obstacle = TryWith(names);
    if (obstacle.empty()) {
      fed_ = std::move(names);
      return;
    }
    // No default is to blame if the model fails with them all as constants.
    if (tries_ == 1) CoreGraphOf(model_, options_);
    if (more.size() == 1 || !stages_.prepare) return Fix(more, obstacle);
    if (cut == 0 || cut == more.size()) cut = more.size() / 2;
    Add(more.first(cut), 0);
    Add(more.subspan(cut), 0);
  }

  void FixUntried() {
    if (!untried_.empty()) Fix(untried_, "the compile needs too many defaults to try each one");
  }

  const Names& fed() const { return fed_; }
  Defaults& defaults() { return defaults_; }

 private:
  // Returns what stands in the way, if anything.
  std::string TryWith(const Names& names) {
    try {
      std::unique_ptr<Graph> graph = stages_.import(names);
      const std::vector<Node*> inputs = graph->InputNodes();
      const bool read = std::ranges::any_of(std::span(inputs).last(names.size()), [](Node* input) {
        return !input->output()->uses().empty();
      });
      if (read && !stages_.prepare) return "--max_error and --target work on its value";
      if (read) {
        stages_.prepare(*graph);
        if (!HasPortsOf(*graph, model_, names))
          return "with it as an input, the passes leave the model other inputs or outputs";
        CoreGraphOf(*graph, options_);
      }
      defaults_.fed = std::move(graph);
      defaults_.read = read;
      return "";
    } catch (const Error& error) {
      const Code code = error.code();
      if (code != Code::kUnsupported && code != Code::kShapeMismatch &&
          code != Code::kInvalidGraph && code != Code::kLimitExceeded &&
          code != Code::kPluginFailed) {
        throw;
      }
      return error.what();
    }
  }

  void Fix(std::span<const std::string> names, std::string_view reason) {
    PrintLine(rt2::Text("Note: input '{}' keeps its default{}, and cannot be fed: {}", names[0],
                        names.size() > 1 ? rt2::Text(", like {} more", names.size() - 1) : "",
                        reason));
    defaults_.fixed.insert(defaults_.fixed.end(), names.begin(), names.end());
  }

  const Graph& model_;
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
  if (value) values_.push_back(*std::move(value));
}

Defaults DefaultInputs::Choose(const Graph& model, const Stages& stages,
                               const LoweringOptions& options) const {
  Search search(model, stages, options);
  search.defaults().fixed = weights_;
  // What a compile needs is nearly always integers, so floats go first.
  Names floats;
  Names others;
  for (size_t i = 0; i < names_.size(); ++i)
    (IsFloat(values_[i].dtype()) ? floats : others).push_back(names_[i]);
  Names all = floats;
  all.insert(all.end(), others.begin(), others.end());
  if (!all.empty()) search.Add(all, floats.size());
  search.FixUntried();
  Defaults defaults = std::move(search.defaults());
  const std::unordered_set<std::string_view> fed(search.fed().begin(), search.fed().end());
  for (size_t i = 0; i < names_.size(); ++i) {
    if (fed.contains(names_[i])) defaults.values.push_back(values_[i]);
  }
  return defaults;
}

}  // namespace ge
