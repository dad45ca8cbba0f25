// --target: cuts a model into the parts that an NPU takes, once for each gear, and has them
// compiled. All else stays for the CPU.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/lowering/core/options.h"
#include "compiler/partition/fixed_graph.h"
#include "compiler/partition/gear_partition.h"
#include "compiler/report/npu_outcome.h"
#include "compiler/targets/target.h"

namespace ge {

struct PartitionOptions {
  std::optional<Gears> gears;
  std::string chip;
  std::set<std::string> kept_nodes;  // They stay on the CPU.
  bool keep_small_parts = false;
};

class Partition {
 public:
  // Settles where each node runs. `model` has passed RequireFixedSizes.
  Partition(const Graph& model, PartitionOptions options, Target& target);

  void Compile();

  const TargetDescription& target() const { return target_.description(); }
  const std::deque<GearPartition>& gears() const { return gears_; }
  bool has_parts() const;
  NpuOutcome Outcome() const;
  std::vector<std::unique_ptr<Graph>> GraphsToLower() const;  // One for each gear, once compiled.

 private:
  void Settle(const Graph& model, Gelus gelus);
  bool Refuses(std::string_view type) const;
  bool CutAndCheck(const std::optional<PartCosts>& costs);

  PartitionOptions options_;
  Target& target_;
  std::deque<GearPartition> gears_;
};

}  // namespace ge
