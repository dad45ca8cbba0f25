#include "compiler/budget/judge.h"

#include <algorithm>
#include <limits>

#include "compiler/verify/trials.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

// Beyond this, the model's own outputs are computed again whenever they are needed.
constexpr size_t kMostKeptBytes = size_t{256} << 20U;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace

Judge::Judge(const Graph& graph, const LoweringOptions& lowering, const Samples& samples,
             const UserMeasure* measure, PluginHost& host)
    : graph_(graph),
      measure_(measure),
      host_(host),
      own_(LoadOnCpu(graph, lowering)),
      usual_ranges_(graph.outputs().size()) {
  StepCounter counter;
  for (const Sample& sample : samples.choosing) {
    std::vector<rt2::StepRecord> profile;
    const Outputs outputs = Expected(sample, &profile);
    counter.Add(profile, 1.0 / samples.choosing.size());
    for (size_t i = 0; i < outputs.size(); ++i) usual_ranges_[i].Include(FiniteRange(outputs[i]));
  }
  steps_ = counter.steps();
  const Sample& first = samples.choosing.front();
  if (Evaluate(*own_, first.InputsOf(graph_)) != Expected(first)) {
    throw Error(Code::kUnsupported,
                "--max_error: two runs on {} gave different outputs, so no error can be measured; "
                "make the model's random numbers an input",
                first.path());
  }
  // The samples are checked before the search, and a model that is not needed again is freed.
  for (const Sample& sample : samples.held_out) {
    if (kept_bytes_ >= kMostKeptBytes) return;
    Expected(sample);
  }
  if (kept_.size() == samples.choosing.size() + samples.held_out.size()) own_.reset();
}

Outputs Judge::Expected(const Sample& sample, std::vector<rt2::StepRecord>* profile) {
  if (const auto kept = kept_.find(sample.digest()); kept != kept_.end()) return kept->second;
  const std::vector<Tensor> inputs = sample.InputsOf(graph_);
  Outputs outputs;
  try {
    outputs = Evaluate(*own_, inputs, profile);
  } catch (const Error& error) {
    if (!RefusesInputs(error)) throw;
    throw sample.Refusal(error);
  }
  const auto is_void = [](const Tensor& output) {
    return output.count() > 0 && FiniteRange(output).empty();
  };
  if (std::ranges::all_of(outputs, is_void)) {
    throw Error(Code::kInvalidArgument,
                "--samples: on {} the model gives only NaN or infinity, by which no error can be "
                "judged; mend or remove that file",
                sample.path());
  }
  if (kept_bytes_ < kMostKeptBytes) {
    for (const Tensor& output : outputs) kept_bytes_ += output.byte_size();
    kept_[sample.digest()] = outputs;
  }
  return outputs;
}

double Judge::ErrorOf(const Outputs& expected, const Outputs& actual) const {
  if (measure_ != nullptr) return measure_->Call(host_, graph_.output_names(), expected, actual);
  double error = 0;
  for (size_t i = 0; i < expected.size(); ++i)
    error = std::max(error, Compare(expected[i], actual[i], usual_ranges_[i]).greatest);
  return error;
}

Judge::Finding Judge::Combine(std::span<const Sample> samples, double limit,
                              const std::function<double(const Sample&)>& error_on) const {
  const bool averages = measure_ != nullptr && measure_->averages();
  Finding finding;
  double sum = 0;
  double greatest = -1;
  for (const Sample& sample : samples) {
    const double error = error_on(sample);
    if (error > greatest) finding.worst = &sample;
    greatest = std::max(greatest, error);
    sum += error;
    finding.errors.push_back(error);
    finding.error = averages ? sum / samples.size() : greatest;
    if (finding.error > limit) break;
  }
  return finding;
}

Judge::Finding Judge::Measure(const rt2::Model& candidate, std::span<const Sample> samples,
                              double limit) {
  return Combine(samples, limit, [&](const Sample& sample) {
    const Outputs expected = Expected(sample);
    Outputs actual;
    try {
      actual = Evaluate(candidate, sample.InputsOf(graph_));
    } catch (const Error& error) {
      if (!RefusesInputs(error)) throw;
      return kInfinity;  // A size or an index that it computes from floats has changed.
    }
    return ErrorOf(expected, actual);
  });
}

Judge::Finding Judge::MeasureOwn(std::span<const Sample> samples) {
  return Combine(samples, kInfinity, [&](const Sample& sample) {
    const Outputs expected = Expected(sample);
    return ErrorOf(expected, expected);
  });
}

}  // namespace ge
