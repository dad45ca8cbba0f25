#include "compiler/driver/default_inputs.h"

#include <algorithm>
#include <span>
#include <utility>

#include "compiler/console/console.h"
#include "compiler/lowering/core/rebuild.h"
#include "compiler/lowering/evaluate.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using Names = std::vector<std::string>;

class Search {
 public:
  Search(const Graph& model, const DefaultInputs::Stages& stages, const LoweringOptions& options)
      : unchecked_model_(&model), stages_(stages), options_(options) {}

  // By halves, since nearly always all of them can be fed.
  void Add(std::span<const std::string> more) {
    Names names = fed_;
    names.insert(names.end(), more.begin(), more.end());
    const std::string obstacle = TryWith(names);
    if (obstacle.empty()) {
      fed_ = std::move(names);
      return;
    }
    // No default is to blame if the model fails with them all as constants.
    if (unchecked_model_ != nullptr) RequireCoreGraph(*std::exchange(unchecked_model_, nullptr));
    if (more.size() > 1) {
      Add(more.first(more.size() / 2));
      Add(more.subspan(more.size() / 2));
    } else {
      PrintLine(rt2::Text("Note: input '{}' keeps its default, and cannot be fed: {}", more[0],
                          obstacle));
      defaults_.fixed.push_back(more[0]);
    }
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
        RequireCoreGraph(*graph);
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

  void RequireCoreGraph(const Graph& graph) const {
    std::vector<SubgraphInput> inputs;
    for (const Node* input : graph.InputNodes()) inputs.push_back({input->output()->type()});
    CoreContext context = {.options = options_, .evaluator = kEvaluator};
    BuildCoreGraph(graph, inputs, context);
  }

  const Graph* unchecked_model_;
  const DefaultInputs::Stages& stages_;
  const LoweringOptions& options_;
  Names fed_;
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
  if (!names_.empty()) search.Add(names_);
  Defaults defaults = std::move(search.defaults());
  for (size_t i = 0; defaults.values.size() < search.fed().size(); ++i) {
    if (names_[i] == search.fed()[defaults.values.size()]) defaults.values.push_back(values_[i]);
  }
  return defaults;
}

}  // namespace ge
