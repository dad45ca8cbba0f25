// The table of lowering's rewrites, and the stage that runs it.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "compiler/lowering/rewrites/rewrite_run.h"

namespace ge {

struct Rewrite {
  std::string_view name;
  std::string_view description;
  void (*run)(RewriteRun&);
  bool required = false;  // Results depend on it, so it has no switch.
};

std::span<const Rewrite> Rewrites();  // In running order.

// Hears what the rewrites make of a model's first block. It may throw, which ends the compile.
class RewriteObserver {
 public:
  virtual ~RewriteObserver() = default;

  virtual void BeforeAll(Graph& core) = 0;
  // Each row of the table gets either the first of these, or the other three in turn.
  virtual void SwitchedOff(const Rewrite& rewrite) = 0;
  virtual void Before(const Rewrite& rewrite, Graph& core) = 0;
  virtual void Found(const RewriteFindings& findings) = 0;
  virtual void After(Graph& core) = 0;
  // The core graphs as they are about to be emitted, the general block too.
  virtual void AfterAll(std::span<const std::unique_ptr<Graph>> blocks) = 0;
};

// `blocks` are the core graphs of one model, with the usual case first. `observer` may be null.
void RewriteBlocks(std::span<const std::unique_ptr<Graph>> blocks, CoreContext& context,
                   RewriteObserver* observer);

}  // namespace ge
