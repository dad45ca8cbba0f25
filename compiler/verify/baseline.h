// The one judge of whether a graph or an OM still gives a model's answers, for --verify and for
// ge.testing.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"
#include "compiler/verify/expected_output.h"
#include "runtime_rt2/model.h"

namespace ge {

struct Verdict {
  std::string difference;  // Empty if the outputs agree.
  // The largest error, where it is, and what was allowed there.
  double error = 0;
  std::string output;
  Tolerance tolerance;
  // Outputs beyond the tolerance, but within their own rounding, and the error that this makes.
  std::map<std::string, double> sensitive;
  std::set<std::string> uncompared;  // Those whose shapes differ, as they do with other rounding.
};

struct BaselineOptions {
  std::optional<std::vector<Tensor>> inputs;  // By default seeded ones.
  std::optional<Gears> gears;
  std::optional<double> tolerance;  // By default it follows from the types and from the rounding.
};

// What an inferred graph computes when nothing in it is fused.
class Baseline {
 public:
  // Throws Error(kInvalidInput) if the graph refuses the inputs, and another Error if it cannot be
  // lowered or does not repeat itself.
  explicit Baseline(std::unique_ptr<Graph> graph, const BaselineOptions& options = {});

  Verdict Compare(const Graph& graph);  // Unfused too, and in its own precision.
  // The OM may give a float output in another float type.
  Verdict CompareOm(std::span<const std::byte> file, Precision precision);

  size_t trial_count() const { return inputs_.size(); }
  bool inconclusive() const { return inconclusive_; }  // No output held a number.

 private:
  struct Output {
    std::string name;
    DataType coarsest;                   // Of the float types that it is computed in.
    std::vector<ExpectedOutput> trials;  // As inputs_.
  };

  Verdict Compare(const rt2::Model& model, Precision precision, bool may_convert);
  std::string CompareOutput(size_t index, size_t trial, const Tensor& actual, Precision precision,
                            Verdict& verdict);
  Tolerance ToleranceFor(const Output& output, DataType given, Precision precision) const;
  void MeasureRounding();

  std::unique_ptr<Graph> graph_;
  std::optional<double> tolerance_;
  std::vector<std::vector<Tensor>> inputs_;  // By trial.
  std::vector<Output> outputs_;
  bool inconclusive_ = true;
  bool measured_rounding_ = false;
};

}  // namespace ge
