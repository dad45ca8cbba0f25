#include "compiler/verify/baseline.h"

#include <algorithm>
#include <utility>

#include "compiler/lowering/evaluate.h"
#include "compiler/lowering/om_writer.h"
#include "compiler/verify/perturbation.h"
#include "compiler/verify/trials.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Error;
using rt2::Text;

constexpr double kFloat16Tolerance = 1e-2;
constexpr double kBfloat16Tolerance = 1e-1;
constexpr double kFloat16Step = 1e-3;

// Any code in the file is that of the plug-ins which this process was told to load.
rt2::Model Load(std::span<const std::byte> file) {
  return rt2::Model::FromMemory(
      file, {.device = "cpu", .allow_embedded_code = true, .allow_python_runtime = true});
}

rt2::Model LoadUnfused(const Graph& graph, const std::optional<Gears>& gears = std::nullopt) {
  return Load(OmBytes(graph, {.optimize = false, .gears = gears}));
}

DataType Coarser(DataType a, DataType b) {
  if (a == DataType::kBfloat16 || b == DataType::kBfloat16) return DataType::kBfloat16;
  return a == DataType::kFloat16 || b == DataType::kFloat16 ? DataType::kFloat16 : DataType::kFloat;
}

// For each node, the coarsest float type that it or anything before it rounds to.
std::vector<DataType> CoarsestTypes(const Graph& graph) {
  std::vector<DataType> types(graph.id_limit(), DataType::kFloat);
  for (const Node* node : graph.SortedOperations()) {
    if (node->Is("Data")) continue;
    DataType& type = types[node->id()];
    for (const Value* input : node->inputs()) {
      if (input != nullptr) type = Coarser(type, types[input->producer().id()]);
    }
    for (const Value* output : node->outputs()) type = Coarser(type, output->dtype());
    for (size_t i = 0; i < node->subgraph_count(); ++i) {
      const Graph& part = node->subgraph(i);
      type = Coarser(type, CoarsestTypes(part)[part.net_output()->id()]);
    }
  }
  return types;
}

// A small output gives few samples, so the other trials add theirs, unless they are of another
// order.
RoundingNoise LikelyNoise(const ExpectedOutput& output, std::span<const ExpectedOutput> trials) {
  constexpr double kMaxRatio = 4;
  const RoundingNoise& own = output.noise();
  RoundingNoise likely;
  for (const ExpectedOutput& trial : trials) {
    for (const auto field :
         {&RoundingNoise::change, &RoundingNoise::error, &RoundingNoise::mean_error})
      likely.*field = std::clamp(trial.noise().*field, likely.*field, kMaxRatio * own.*field);
  }
  return likely;
}

std::string TypeChange(const Tensor& expected, const Tensor& actual) {
  return Text("was {} and is now {}",
              ToString(TensorType{expected.dtype(), ToDims(expected.shape())}),
              ToString(TensorType{actual.dtype(), ToDims(actual.shape())}));
}

}  // namespace

Baseline::Baseline(std::unique_ptr<Graph> graph, const BaselineOptions& options)
    : graph_(std::move(graph)), tolerance_(options.tolerance) {
  const rt2::Model model = LoadUnfused(*graph_, options.gears);
  const std::vector<DataType> types = CoarsestTypes(*graph_);
  for (const Value* output : graph_->outputs())
    outputs_.push_back({graph_->output_names()[outputs_.size()], types[output->producer().id()]});
  for (Trial& trial : options.inputs ? std::vector{GivenTrial(*graph_, model, *options.inputs)}
                                     : SeededTrials(*graph_, model, options.gears)) {
    inconclusive_ = inconclusive_ && trial.IsInconclusive();
    inputs_.push_back(std::move(trial.inputs));
    for (size_t i = 0; i < outputs_.size(); ++i)
      outputs_[i].trials.emplace_back(std::move(trial.outputs[i]));
  }
}

Verdict Baseline::Compare(const Graph& graph) {
  return Compare(LoadUnfused(graph), Precision::kOrigin, /*may_convert=*/false);
}

Verdict Baseline::CompareOm(std::span<const std::byte> file, Precision precision) {
  return Compare(Load(file), precision, /*may_convert=*/true);
}

Verdict Baseline::Compare(const rt2::Model& model, Precision precision, bool may_convert) {
  if (model.outputs().size() != outputs_.size())
    return {
        Text("the model had {} outputs and now has {}", outputs_.size(), model.outputs().size())};
  Verdict verdict;
  for (size_t trial = 0; trial < inputs_.size(); ++trial) {
    std::vector<Tensor> results;
    try {
      results = Evaluate(model, inputs_[trial]);
    } catch (const Error& error) {
      if (!RefusesInputs(error)) throw;
      return {Text("the model now refuses inputs that it took: {}", error.what())};
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& expected = outputs_[i].trials[trial].tensor();
      const bool converted =
          may_convert && IsFloat(expected.dtype()) && IsFloat(results[i].dtype());
      const std::string difference = expected.dtype() == results[i].dtype() || converted
                                         ? CompareOutput(i, trial, results[i], precision, verdict)
                                         : TypeChange(expected, results[i]);
      if (!difference.empty()) return {Text("output '{}' {}", outputs_[i].name, difference)};
    }
  }
  return verdict;
}

std::string Baseline::CompareOutput(size_t index, size_t trial, const Tensor& actual,
                                    Precision precision, Verdict& verdict) {
  const Output& output = outputs_[index];
  const ExpectedOutput& expected = output.trials[trial];
  if (actual.shape() != expected.tensor().shape()) {
    MeasureRounding();
    if (!expected.has_unstable_shape()) return TypeChange(expected.tensor(), actual);
    verdict.uncompared.insert(output.name);
    return "";
  }
  const Tolerance tolerance = ToleranceFor(output, actual.dtype(), precision);
  ExpectedOutput::Comparison comparison = expected.Compare(actual, tolerance, nullptr);
  if (!comparison.difference.empty() && !tolerance_) {
    MeasureRounding();
    const RoundingNoise noise = LikelyNoise(expected, output.trials);
    comparison = expected.Compare(actual, tolerance, &noise);
    verdict.sensitive[output.name] = std::max(verdict.sensitive[output.name], noise.error);
  }
  if (verdict.output.empty() || comparison.error > verdict.error) {
    verdict.error = comparison.error;
    verdict.output = output.name;
    verdict.tolerance = tolerance;
  }
  return comparison.difference;
}

// A CPU computes a float16 mode in float32.
Tolerance Baseline::ToleranceFor(const Output& output, DataType given, Precision precision) const {
  const bool narrowed = precision == Precision::kBFloat16;
  Tolerance tolerance;
  if (narrowed || output.coarsest == DataType::kBfloat16) {
    tolerance = {kBfloat16Tolerance, true};
  } else if (output.coarsest == DataType::kFloat16) {
    tolerance = {kFloat16Tolerance, true};
  } else if (given == DataType::kFloat16) {
    tolerance = {kFloat16Step, true};
  }
  tolerance.error = tolerance_.value_or(tolerance.error);
  tolerance.counts_integers = narrowed || tolerance_.has_value();
  return tolerance;
}

// A tolerance that the user gave is the whole allowance.
void Baseline::MeasureRounding() {
  if (tolerance_ || std::exchange(measured_rounding_, true)) return;
  for (size_t variant = 0; variant < kPerturbations; ++variant) {
    const rt2::Model model = LoadUnfused(*WithPerturbedRounding(*graph_, variant));
    for (size_t trial = 0; trial < inputs_.size(); ++trial) {
      std::vector<Tensor> results;
      try {
        results = Evaluate(model, inputs_[trial]);
      } catch (const Error& error) {
        if (!RefusesInputs(error)) throw;  // A size that it computes from floats has changed.
      }
      for (size_t i = 0; i < results.size(); ++i) {
        Output& output = outputs_[i];
        const Tolerance tolerance = ToleranceFor(output, results[i].dtype(), Precision::kOrigin);
        output.trials[trial].NoteRounding(results[i], tolerance);
      }
    }
  }
}

}  // namespace ge
