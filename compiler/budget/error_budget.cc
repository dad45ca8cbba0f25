#include "compiler/budget/error_budget.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <utility>

#include "compiler/budget/narrowing.h"
#include "compiler/budget/search.h"
#include "compiler/caching/build_key.h"
#include "compiler/caching/key_chain.h"
#include "compiler/console/console.h"
#include "compiler/ir/metadata.h"
#include "compiler/ir/op_def.h"
#include "compiler/lowering/om_writer.h"
#include "compiler/report/explanation.h"
#include "compiler/serial/serial.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Text;

bool HasCustomOps(Graph& graph) {
  return std::ranges::any_of(WithSubgraphs(graph), [](const Graph* part) {
    return std::ranges::any_of(part->Nodes(),
                               [](const Node* node) { return node->def().custom != nullptr; });
  });
}

void AddGraph(Graph& graph, const LoweringOptions& lowering, cache::Hasher& key) {
  // A new version number should hit.
  const rt2::Metadata metadata = ExchangeMetadata(graph, {});
  const ConstantTable constants(graph);
  key.Add(EncodeStructure(graph, constants));
  for (const Tensor& constant : constants.tensors()) key.Add(ConstantDigest(constant));
  // The graph only names a custom op, and what that does shows in the OM.
  if (HasCustomOps(graph)) {
    WriteOm(graph, lowering, [&](std::span<const std::byte> bytes) {
      key.Add(ConstantDigest(Tensor(DataType::kUint8, {std::ssize(bytes)}, bytes, nullptr)));
    });
  }
  ExchangeMetadata(graph, metadata);
}

}  // namespace

std::optional<ErrorBudget> ErrorBudget::From(const BudgetOptions& options,
                                             const std::string& precision_mode, bool for_npu) {
  if (!options.max_error) {
    if (options.samples.empty() && options.error_measure.empty()) return std::nullopt;
    throw Error(Code::kInvalidArgument, "--{} needs --max_error, such as --max_error=1e-3",
                options.samples.empty() ? "error_measure" : "samples");
  }
  if (options.samples.empty()) {
    throw Error(Code::kInvalidArgument,
                "--max_error needs real inputs to measure the error on; name a folder of .npz "
                "files with --samples");
  }
  if (!precision_mode.empty()) {
    throw Error(Code::kInvalidArgument,
                "--max_error chooses each layer's format itself; leave out the precision mode {}",
                precision_mode);
  }
  return ErrorBudget(*options.max_error, options, for_npu);
}

ErrorBudget::ErrorBudget(double max_error, const BudgetOptions& options, bool for_npu)
    : max_error_(max_error), for_npu_(for_npu), samples_(FindSampleFiles(options.samples)) {
  if (!options.error_measure.empty()) measure_.emplace(options.error_measure);
}

// The measure's source, and all that it reads, are the host's to watch.
cache::Digest ErrorBudget::KeyOf(Graph& graph, const LoweringOptions& lowering) const {
  cache::Hasher key;
  key.Add("error budget")
      .Add(SourceDigest())
      .Add(std::bit_cast<uint64_t>(max_error_))
      .Add(for_npu_);
  key.Add(measure_ ? measure_->function() : "").Add(measure_ && measure_->averages());
  key.Add(measure_ ? std::filesystem::path(measure_->plugin().path).filename().string() : "");
  for (const std::set<std::string>* names : {&lowering.rewrites_off, &lowering.kept_nodes}) {
    key.Add(names->size());
    for (const std::string& name : *names) key.Add(name);
  }
  for (const std::vector<Sample>* samples : {&samples_.choosing, &samples_.held_out}) {
    key.Add(samples->size());
    for (const Sample& sample : *samples) key.Add(sample.digest());
  }
  if (lowering.gears) {
    for (const Ints& gear : lowering.gears->values) key.Add(rt2::Join(gear));
  }
  AddGraph(graph, lowering, key);
  return key.Finish();
}

std::string ErrorBudget::Summary(const BudgetOutcome& outcome) const {
  std::string text = Text(
      "Error budget: {}. The error is {:.2e} on {}{}, of {:g} allowed ({:.2e} on the {} that "
      "chose).",
      FormatCounts(outcome.layers), outcome.error,
      Counted(outcome.held_out_samples.size(), "held-out sample"),
      measure_
          ? Text(", by {}'{}'", measure_->averages() ? "the mean of " : "", measure_->function())
          : "",
      max_error_, outcome.choosing_error, outcome.choosing_samples.size());
  if (outcome.rejections > 0) {
    text += Text(
        "\nNote: the held-out samples found {} over the budget, so this one is wider. They had no "
        "other say. More samples make for a faster model and a surer figure.",
        Counted(outcome.rejections, "choice"));
  }
  if (outcome.layers.empty()) {
    text += "\nNote: the model has no float product or convolution to narrow, and stays as it is.";
  }
  if (for_npu_) {
    text +=
        "\nNote: that error was measured on the CPU. An NPU rounds in its own way, and runs what "
        "is not in 8 bits in its own float type, so measure again on the device.";
  }
  return text;
}

BudgetOutcome ErrorBudget::Spend(Graph& graph, LoweringOptions& lowering, CachingHost& host,
                                 Progress& progress) const {
  WeightRounder rounder;
  const auto search = [&] {
    const auto show_progress = [&](const std::string& activity) {
      progress.Show("choosing formats");
      PrintLine(Text("Choosing formats: {}.", activity));
    };
    const Choice found = Search({graph, lowering, max_error_, samples_,
                                 measure_ ? &*measure_ : nullptr, host, for_npu_, show_progress},
                                rounder);
    // Ranges and corrections tell of the weights, and of the samples too.
    return CachedWork::Result{Encode(found), /*holds_weights=*/!found.products.empty()};
  };
  Choice choice = DecodeChoice(host.Remember({.subject = "the choice of formats",
                                              .key = KeyOf(graph, lowering),
                                              .calls_plugins = measure_.has_value(),
                                              .run = search}));
  progress.Show("lowering and writing the model");
  ApplyChoice(choice, rounder, graph, lowering);

  BudgetOutcome outcome = std::move(choice.outcome);
  outcome.max_error = max_error_;
  Samples samples = samples_;
  if (choice.used_spares) samples.UseSpares();
  for (const Sample& sample : samples.choosing) outcome.choosing_samples.push_back(sample.path());
  for (const Sample& sample : samples.held_out) outcome.held_out_samples.push_back(sample.path());
  outcome.summary = Summary(outcome);
  PrintLine(outcome.summary);
  lowering.properties.emplace_back("max_error", Text("{:g}", max_error_));
  lowering.properties.emplace_back("measured_error", Text("{:.2e}", outcome.error));
  if (measure_) lowering.properties.emplace_back("error_measure", measure_->function());
  return outcome;
}

}  // namespace ge
