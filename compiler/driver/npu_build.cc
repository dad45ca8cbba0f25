#include "compiler/driver/npu_build.h"

#include "compiler/driver/ascend_flags.h"
#include "compiler/partition/verify_parts.h"
#include "compiler/report/npu_summary.h"
#include "runtime_rt2/base/error.h"

namespace ge {

bool WantsNpu(const TargetOptions& options) {
  if (options.name.empty() && (options.require_npu || !options.values.empty())) {
    throw rt2::Error(rt2::Code::kInvalidArgument, "--{} needs an NPU; name one with --target",
                     options.require_npu ? "require_npu" : "target_option");
  }
  return !options.name.empty();
}

NpuBuild::NpuBuild(const CompileOptions& options, CachingHost& host, Progress& progress,
                   PassExecutor& executor)
    : options_(options),
      progress_(progress),
      executor_(executor),
      target_(WithPassedFlags(options), options.soc_version, host, progress) {}

std::vector<std::unique_ptr<Graph>> NpuBuild::MakeParts(const Graph& graph,
                                                        const std::optional<Gears>& gears,
                                                        const std::set<std::string>& kept_nodes) {
  progress_.Show("partitioning");
  partition_.emplace(graph,
                     PartitionOptions{.gears = gears,
                                      .chip = options_.soc_version,
                                      .kept_nodes = kept_nodes,
                                      .keep_small_parts = options_.target.require_npu},
                     target_);
  executor_.NoteNpu(partition_->Outcome());  // For the report of a build that fails.
  if (options_.target.require_npu) RequireAllOnNpu();
  partition_->Compile();
  executor_.NoteNpu(partition_->Outcome());
  PrintSummary();
  progress_.Show("lowering and writing the model");
  if (!partition_->has_parts()) return {};
  return partition_->GraphsToLower();
}

void NpuBuild::Verify(std::span<const std::byte> om, std::span<const std::byte> cpu_om) {
  progress_.Show("verifying the parts");
  executor_.NoteVerified(VerifyParts({.partition = *partition_,
                                      .om = om,
                                      .cpu_om = cpu_om,
                                      .precision = options_.precision,
                                      .input_file = *options_.passes.verify,
                                      .tolerance = options_.passes.verify_tolerance}));
}

void NpuBuild::RequireAllOnNpu() const {
  const std::vector<std::string> lines = SummariseCpuNodes(*executor_.report().npu);
  if (lines.empty()) return;
  throw rt2::Error(
      rt2::Code::kUnsupported,
      "--require_npu: these nodes are left on the CPU. Replace them in a pass with ops "
      "that {} takes, or drop the flag.\n{}",
      target_.description().name, rt2::Join(lines, "\n"));
}

void NpuBuild::PrintSummary() const {
  const NpuOutcome& outcome = *executor_.report().npu;
  for (const std::string& line : SummariseParts(outcome)) PrintLine(line);
  if (const std::vector<std::string> lines = SummariseCpuNodes(outcome); !lines.empty())
    PrintLine("On the CPU:\n" + rt2::Join(lines, "\n"));
  if (!partition_->has_parts()) {
    PrintLine(
        "Warning: this OM runs on the CPU alone. --target_option=call_cost=0 and byte_cost=0 keep "
        "parts that are too small.");
  } else if (!options_.precision_mode.empty() && !TargetsAscend(options_)) {
    PrintLine(
        rt2::Text("Note: precision mode {} is for the nodes on the CPU. The target and its "
                  "options decide the precision of parts.",
                  options_.precision_mode));
  }
}

}  // namespace ge
