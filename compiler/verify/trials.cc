#include "compiler/verify/trials.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <string>
#include <utility>

#include "compiler/lowering/evaluate.h"
#include "compiler/ops/liveness.h"
#include "compiler/verify/sample_inputs.h"
#include "compiler/verify/sample_shapes.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

constexpr size_t kTrials = 2;
constexpr size_t kMaxGears = 8;
constexpr int64_t kLargeInput = 4096;
constexpr double kExplosion = 32;
constexpr int64_t kMaxSettings = 8;  // A longer float input holds data, not settings.

bool IsNan(double value) { return std::isnan(value); }

bool HasNan(const Trial& trial) {
  return std::ranges::any_of(trial.outputs, [](const Tensor& output) {
    return std::ranges::any_of(output.ToFloats(), IsNan);
  });
}

bool Repeats(const Graph& graph, const rt2::Model& model, const Trial& trial) {
  const auto has_effects = [&](const Node* node) {
    return node != graph.net_output() && HasEffects(*node);
  };
  // Noise that is multiplied by 0 still decides the sign of a zero.
  const auto is_same = [](const Tensor& a, const Tensor& b) {
    return std::ranges::equal(a.ToFloats(), b.ToFloats(),
                              [](double x, double y) { return x == y || (IsNan(x) && IsNan(y)); });
  };
  return std::ranges::none_of(graph.Nodes(), has_effects) ||
         std::ranges::equal(Evaluate(model, trial.inputs), trial.outputs, is_same);
}

double LargestOutput(const Trial& trial) {
  double largest = 0;
  for (const Tensor& output : trial.outputs) {
    for (const double value : output.ToFloats()) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

// Outliers reach the bends of Relu6, Clip and the like. But they make some networks explode, and
// then rounding decides the outputs, so a model with large inputs has one trial without them.
bool MayHaveOutliers(const Trial& mild, size_t number) {
  const auto is_float = [](const Tensor& input) { return IsFloat(input.dtype()); };
  const auto is_large = [](const Tensor& input) { return input.count() > kLargeInput; };
  return std::ranges::any_of(mild.inputs, is_float) &&
         (number % 2 == 1 || std::ranges::none_of(mild.inputs, is_large));
}

[[noreturn]] void RefuseRandomModel() {
  throw Error(
      Code::kUnsupported,
      "the model gives other outputs each time it runs, so it cannot be compared with itself");
}

class TrialFinder {
 public:
  TrialFinder(const Graph& graph, const rt2::Model& model, const std::optional<Gears>& gears)
      : graph_(graph), model_(model), shapes_(graph, gears) {}

  std::optional<Trial> Find(size_t number, size_t gear, bool positive) {
    std::vector<size_t> guesses = {number % kTrials, last_accepted_};
    for (size_t guess = 0; guess < SampleShapes::GuessCount(); ++guess) guesses.push_back(guess);
    std::set<std::vector<Ints>> tried;
    std::optional<Trial> fallback;
    for (const size_t guess : guesses) {
      const std::vector<Ints> shapes = shapes_.Solve(guess, gear);
      if (!tried.insert(shapes).second) continue;
      std::optional<Trial> trial = Fill(shapes, number, positive);
      if (!trial) continue;
      if (!Repeats(graph_, model_, *trial)) trial = Silenced(std::move(trial->inputs));
      const auto is_empty = [](const Tensor& output) { return output.count() == 0; };
      if (!std::ranges::all_of(trial->outputs, is_empty)) {
        last_accepted_ = guess;
        return trial;
      }
      if (!fallback) fallback = std::move(trial);
    }
    return fallback;
  }

  const std::string& first_refusal() const { return first_refusal_; }

 private:
  std::optional<Trial> Try(const std::function<std::vector<Tensor>()>& make_inputs) {
    try {
      Trial trial = {make_inputs()};
      trial.outputs = Evaluate(model_, trial.inputs);
      return trial;
    } catch (const Error& error) {
      if (!RefusesInputs(error)) throw;
      if (first_refusal_.empty()) first_refusal_ = error.what();
      return std::nullopt;
    }
  }

  std::optional<Trial> Fill(const std::vector<Ints>& shapes, size_t number, bool positive) {
    for (const std::vector<Distribution>& distributions :
         GuessDistributions(graph_, shapes, number)) {
      const auto attempt = [&](bool outliers) {
        return Try([&] {
          return SeededInputs(graph_, shapes, distributions, {number, positive, outliers});
        });
      };
      std::optional<Trial> mild = attempt(false);
      if (!mild) continue;
      std::optional<Trial> harsh = MayHaveOutliers(*mild, number) ? attempt(true) : std::nullopt;
      const bool explodes =
          harsh && LargestOutput(*harsh) > kExplosion * std::max(LargestOutput(*mild), 1.0);
      return harsh && !explodes ? harsh : mild;
    }
    return std::nullopt;
  }

  // A speech model takes the strength of its noise as an input, among other settings. So all are
  // set to 0, and then each to 1 if the outputs still repeat.
  Trial Silenced(std::vector<Tensor> inputs) {
    std::vector<Tensor*> settings;
    for (const Node* data : graph_.InputNodes()) {
      Tensor& input = inputs[data->attr<int64_t>("index")];
      const bool is_short = Constants(data->output()->dims()) && input.count() <= kMaxSettings;
      if (!IsFloat(input.dtype()) || !is_short) continue;
      input = Tensor::FromFloats(input.dtype(), input.shape(), std::vector<double>(input.count()));
      settings.push_back(&input);
    }
    std::optional<Trial> silent;
    const auto repeats = [&] {
      std::optional<Trial> trial = Try([&] { return inputs; });
      if (!trial || !Repeats(graph_, model_, *trial)) return false;
      silent = std::move(trial);
      return true;
    };
    repeats();
    for (Tensor* setting : settings) {
      for (int64_t i = 0; i < setting->count(); ++i) {
        std::vector<double> values = setting->ToFloats();
        values[i] = 1;
        const Tensor before =
            std::exchange(*setting, Tensor::FromFloats(setting->dtype(), setting->shape(), values));
        if (!repeats()) *setting = before;
      }
    }
    // With no other input left, silencing the noise has silenced the data too.
    if (!silent || settings.size() == inputs.size()) RefuseRandomModel();
    return *std::move(silent);
  }

  const Graph& graph_;
  const rt2::Model& model_;
  SampleShapes shapes_;
  size_t last_accepted_ = 0;
  std::string first_refusal_;
};

}  // namespace

bool Trial::IsInconclusive() const {
  return std::ranges::all_of(
      outputs, [](const Tensor& output) { return std::ranges::all_of(output.ToFloats(), IsNan); });
}

bool RefusesInputs(const Error& error) {
  return error.code() == Code::kInvalidInput || error.code() == Code::kShapeMismatch;
}

Trial GivenTrial(const Graph& graph, const rt2::Model& model, std::vector<Tensor> inputs) {
  Trial trial = {std::move(inputs)};
  trial.outputs = Evaluate(model, trial.inputs);
  if (!Repeats(graph, model, trial)) RefuseRandomModel();
  return trial;
}

std::vector<Trial> SeededTrials(const Graph& graph, const rt2::Model& model,
                                const std::optional<Gears>& gears) {
  TrialFinder finder(graph, model, gears);
  const size_t gear_count = gears ? gears->values.size() : 1;
  const size_t count = std::clamp(gear_count, kTrials, kMaxGears);
  std::vector<Trial> trials;
  for (size_t number = 0; number < count; ++number) {
    // NaN agrees with NaN whatever came before it, and Sqrt and Log make it of negative numbers.
    const bool positive = !trials.empty() && HasNan(trials.front());
    if (auto trial = finder.Find(number, number * (gear_count - 1) / (count - 1), positive))
      trials.push_back(*std::move(trial));
  }
  if (trials.empty()) {
    throw Error(Code::kInvalidInput, "the model refuses made-up inputs ({})",
                finder.first_refusal());
  }
  return trials;
}

}  // namespace ge
