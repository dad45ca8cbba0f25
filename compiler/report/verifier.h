// --verify: runs the imported graph beside the final one, and finds what made them differ.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/passes/pass_context.h"
#include "compiler/report/baseline.h"
#include "compiler/report/lent_bodies.h"
#include "compiler/report/sample_inputs.h"

namespace ge {

class Verifier {
 public:
  explicit Verifier(std::string input_file);  // Empty for seeded inputs.

  // First the imported graph, with no context, and then the graph after each pass that changed it.
  void Note(std::shared_ptr<const Graph> graph, const PassContext* context);

  // Returns what to tell the user, or throws an error that names the first pass and fusion at
  // fault.
  std::string Check();

 private:
  struct Version {
    std::shared_ptr<const Graph> graph;
    std::string pass;  // What made it from the one before.
    Journal journal;
    std::vector<Fusion> fusions;
  };

  std::optional<Baseline> TryBaseline(const Graph& graph, std::string& obstacle) const;
  Baseline FirstThatRuns(size_t& version, std::string& caveats);
  std::string Blame(const Baseline& baseline, size_t first, const std::string& difference) const;
  std::string BlameFusion(const Baseline& baseline, size_t version) const;

  std::string input_file_;
  std::optional<NamedTensors> inputs_;
  std::vector<Version> versions_;
  LentBodies bodies_;
};

}  // namespace ge
