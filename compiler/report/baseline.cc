#include "compiler/report/baseline.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/lowering/evaluate.h"
#include "compiler/report/sample_inputs.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Text;

constexpr size_t kTrials = 2;

// A share of an output's largest magnitude, set by the coarsest type that the graph computes in.
double ToleranceFor(const Graph& graph) {
  double tolerance = 1e-4;
  for (const Node* node : graph.Nodes()) {
    for (const Value* output : node->outputs()) {
      if (output->constant() != nullptr) continue;
      if (output->dtype() == DataType::kFloat16) tolerance = std::max(tolerance, 1e-2);
      if (output->dtype() == DataType::kBfloat16) tolerance = std::max(tolerance, 5e-2);
    }
    for (size_t i = 0; i < node->subgraph_count(); ++i) {
      tolerance = std::max(tolerance, ToleranceFor(node->subgraph(i)));
    }
  }
  return tolerance;
}

// It leaves out the huge values that masks are filled with, which would excuse anything.
double ScaleOf(const std::vector<double>& values) {
  double scale = 0;
  for (const double value : values) {
    if (std::abs(value) < 1e9) scale = std::max(scale, std::abs(value));
  }
  return scale > 0 ? scale : 1e-2;
}

std::string IndexText(size_t flat, const Ints& shape) {
  Ints index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; flat /= shape[axis])
    index[axis] = flat % shape[axis];
  return Text("[{}]", rt2::Join(index));
}

// `excess` is above 0 where two elements differ, and the largest is shown.
template <class T, class Excess>
std::optional<std::string> CompareElements(const std::vector<T>& expected,
                                           const std::vector<T>& actual, const Ints& shape,
                                           Excess excess) {
  size_t count = 0;
  size_t worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double amount = excess(expected[i], actual[i]);
    if (amount <= 0) continue;
    if (count++ == 0 || amount > excess(expected[worst], actual[worst])) worst = i;
  }
  if (count == 0) return std::nullopt;
  const auto show = [](T value) {
    return std::is_integral_v<T> ? Text("{}", value) : Text("{:.7g}", 1.0 * value);
  };
  return Text("differs in {} of {} elements; at {} it was {} and is now {}", count, expected.size(),
              IndexText(worst, shape), show(expected[worst]), show(actual[worst]));
}

std::optional<std::string> CompareTensors(const Tensor& expected, const Tensor& actual,
                                          double tolerance) {
  if (expected.dtype() != actual.dtype() || expected.shape() != actual.shape()) {
    return Text("was {} and is now {}",
                ToString(TensorType{expected.dtype(), ToDims(expected.shape())}),
                ToString(TensorType{actual.dtype(), ToDims(actual.shape())}));
  }
  if (!rt2::IsFloat(expected.dtype())) {
    return CompareElements(expected.ToInts(), actual.ToInts(), expected.shape(),
                           [](int64_t a, int64_t b) { return a == b ? 0.0 : 1.0; });
  }
  const std::vector<double> values = expected.ToFloats();
  const double scale = ScaleOf(values);
  return CompareElements(values, actual.ToFloats(), expected.shape(), [&](double a, double b) {
    if (a == b || (std::isnan(a) && std::isnan(b))) return 0.0;
    if (!std::isfinite(a) || !std::isfinite(b)) return HUGE_VAL;
    return std::abs(a - b) - tolerance * std::max(scale, std::abs(a));
  });
}

int64_t CountNan(const std::vector<Tensor>& tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) {
    count +=
        std::ranges::count_if(tensor.ToFloats(), [](double value) { return std::isnan(value); });
  }
  return count;
}

bool RefusesInputs(const Error& error) {
  return error.code() == Code::kInvalidInput || error.code() == Code::kShapeMismatch;
}

}  // namespace

Baseline::Baseline(const Graph& graph, const std::optional<std::vector<Tensor>>& inputs)
    : output_names_(graph.output_names()), tolerance_(ToleranceFor(graph)) {
  if (inputs) {
    AddTrial(graph, *inputs);
  } else {
    AddSeededTrials(graph);
  }
}

void Baseline::AddTrial(const Graph& graph, std::vector<Tensor> inputs) {
  std::vector<Tensor> outputs = Evaluate(graph, inputs, {.optimize = false});
  trials_.push_back({std::move(inputs), std::move(outputs)});
}

void Baseline::AddSeededTrials(const Graph& graph) {
  std::string refusal;
  for (size_t guess = 0; guess < SeededGuessCount() && trials_.size() < kTrials; ++guess) {
    // NaN agrees with NaN whatever came before it, and Sqrt and Log make it of negative numbers.
    const bool positive = !trials_.empty() && CountNan(trials_.back().outputs) > 0;
    try {
      AddTrial(graph, SeededInputs(graph, guess, trials_.size(), positive));
    } catch (const Error& error) {
      if (!RefusesInputs(error)) throw;
      if (refusal.empty()) refusal = error.what();
    }
  }
  if (trials_.empty())
    throw Error(Code::kInvalidInput, "the model refuses made-up inputs ({})", refusal);
}

std::optional<std::string> Baseline::Compare(const Graph& graph,
                                             const LoweringOptions& options) const {
  for (const Trial& trial : trials_) {
    std::vector<Tensor> outputs;
    try {
      outputs = Evaluate(graph, trial.inputs, options);
    } catch (const Error& error) {
      if (!RefusesInputs(error)) throw;
      return Text("the model now refuses inputs that it took: {}", error.what());
    }
    if (outputs.size() != trial.outputs.size()) {
      return Text("the model had {} outputs and now has {}", trial.outputs.size(), outputs.size());
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (const auto difference = CompareTensors(trial.outputs[i], outputs[i], tolerance_)) {
        return Text("output '{}' {}", output_names_[i], *difference);
      }
    }
  }
  return std::nullopt;
}

bool Baseline::has_only_nan() const {
  return std::ranges::all_of(trials_, [](const Trial& trial) {
    int64_t count = 0;
    for (const Tensor& output : trial.outputs) count += output.count();
    return count > 0 && CountNan(trial.outputs) == count;
  });
}

}  // namespace ge
