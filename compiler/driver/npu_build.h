#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "compiler/driver/options.h"
#include "compiler/driver/pass_executor.h"
#include "compiler/partition/partition.h"

namespace ge {

// Throws for a target's flag with no --target.
bool WantsNpu(const TargetOptions& options);

// What --target adds to a compile, and tells the user.
class NpuBuild {
 public:
  // Sets the target up, so that a wrong chip or a missing tool shows before any slow work.
  NpuBuild(const CompileOptions& options, CachingHost& host, Progress& progress,
           PassExecutor& executor);

  // Returns the graphs with their compiled parts, one for each gear, or none if there is no part.
  // Throws if --require_npu is not satisfied.
  std::vector<std::unique_ptr<Graph>> MakeParts(const Graph& graph,
                                                const std::optional<Gears>& gears,
                                                const std::set<std::string>& kept_nodes);

  // `cpu_om` is the same model with no parts.
  void Verify(std::span<const std::byte> om, std::span<const std::byte> cpu_om);

 private:
  void RequireAllOnNpu() const;
  void PrintSummary() const;

  const CompileOptions& options_;
  Progress& progress_;
  PassExecutor& executor_;
  Target target_;
  std::optional<Partition> partition_;
};

}  // namespace ge
