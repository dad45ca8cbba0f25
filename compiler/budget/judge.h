// Runs models on the samples, beside the model's own outputs.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "compiler/budget/layers.h"
#include "compiler/budget/measure.h"
#include "compiler/budget/samples.h"
#include "compiler/lowering/evaluate.h"

namespace ge {

class Judge {
 public:
  // Runs the model as it is on the choosing samples. `measure` may be null.
  Judge(const Graph& graph, const LoweringOptions& lowering, const Samples& samples,
        const UserMeasure* measure, PluginHost& host);

  // The steps of those runs that multiply.
  const std::vector<ProductStep>& steps() const { return steps_; }

  struct Finding {
    double error = 0;
    const Sample* worst = nullptr;
    std::vector<double> errors;  // Of the samples that were run.
  };
  // It may stop early once the error is sure to be over `limit`.
  Finding Measure(const rt2::Model& candidate, std::span<const Sample> samples, double limit);
  // That of the model itself, which also proves that it runs on them.
  Finding MeasureOwn(std::span<const Sample> samples);

 private:
  Outputs Expected(const Sample& sample, std::vector<rt2::StepRecord>* profile = nullptr);
  double ErrorOf(const Outputs& expected, const Outputs& actual) const;
  Finding Combine(std::span<const Sample> samples, double limit,
                  const std::function<double(const Sample&)>& error_on) const;

  const Graph& graph_;
  const UserMeasure* measure_;
  PluginHost& host_;
  std::shared_ptr<const rt2::Model> own_;  // Until the outputs of all samples are kept.
  std::map<cache::Digest, Outputs> kept_;
  size_t kept_bytes_ = 0;
  std::vector<Interval> usual_ranges_;  // Of each output, over the choosing samples.
  std::vector<ProductStep> steps_;
};

}  // namespace ge
