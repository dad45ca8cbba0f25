// --verify: runs the imported graph beside the OM, and finds what made them differ.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "compiler/lowering/core/options.h"
#include "compiler/report/pass_history.h"
#include "compiler/verify/sample_inputs.h"

namespace ge {

// An OM's bytes, and how they were made from the graph that the passes left.
struct WrittenOm {
  std::span<const std::byte> file;
  LoweringOptions lowering;
  std::string precision_mode;
  std::function<void(Graph&)> convert;  // Adds what the flags put at the inputs and outputs.
};

class Verifier {
 public:
  // `input_file` is empty for seeded inputs.
  Verifier(std::string input_file, std::optional<double> tolerance);

  void NoteImported(const Graph& graph) { history_.emplace(graph); }
  void NotePass(const PassContext& context) { history_->Add(context); }  // If it changed the graph.
  void NoteFinal(const Graph& graph) { final_ = graph.Clone(); }

  // Returns what to tell the user, or throws an error that names what is at fault.
  std::string Check(const WrittenOm& om) const;

 private:
  class Diagnosis;

  std::string input_file_;
  std::optional<NamedTensors> inputs_;
  std::optional<double> tolerance_;
  std::optional<PassHistory> history_;
  std::unique_ptr<Graph> final_;
};

}  // namespace ge
