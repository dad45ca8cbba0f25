// The three kinds of pass. A pass fails by throwing, which stops the build.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "compiler/passes/matching/pattern.h"
#include "compiler/passes/pass_context.h"

namespace ge {

class FusionBasePass {
 public:
  virtual ~FusionBasePass() = default;

  // Edits context.graph(), and its subgraphs if it wishes, through context.rewriter().
  virtual void Run(PassContext& context) = 0;
};

// Replaces the matches of its patterns, in subgraphs too, until none is left.
class PatternFusionPass : public FusionBasePass {
 public:
  explicit PatternFusionPass(MatcherConfig config = {}) : config_(config) {}

  virtual std::vector<Pattern> Patterns() = 0;
  virtual bool MeetRequirements(const Match& match, PassContext& context);
  // The graph is copied. Null turns the match down.
  virtual std::shared_ptr<const Graph> Replacement(const Match& match, PassContext& context) = 0;

  void Run(PassContext& context) final;

 private:
  MatcherConfig config_;
};

// Replaces each node of the given types, in subgraphs too.
class DecomposePass : public FusionBasePass {
 public:
  explicit DecomposePass(std::vector<std::string> op_types) : op_types_(std::move(op_types)) {}

  virtual bool MeetRequirements(Node& node, PassContext& context);
  // Its inputs and outputs line up with the node's. It is copied. Null leaves the node alone.
  virtual std::shared_ptr<const Graph> Replacement(Node& node, PassContext& context) = 0;

  void Run(PassContext& context) final;

 private:
  std::vector<std::string> op_types_;
};

// Runs the pass as a compile would, but alone: it is rolled back if it fails, and afterwards the
// graph is verified and inferred. Errors name the pass.
void RunPassAlone(FusionBasePass& pass, PassContext& context);

}  // namespace ge
