// What happened in one compile, for the console, fusion_result.json and --report.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/passes/fuse_report.h"
#include "compiler/report/cache_outcome.h"
#include "compiler/report/npu_outcome.h"
#include "compiler/report/pictures.h"

namespace ge {

struct PassOutcome {
  enum class Status : uint8_t { kOff, kRan, kFailed };

  std::string name;
  std::string stage;
  std::string origin;
  std::string description;  // Only a rewrite of lowering has one.
  Status status = Status::kOff;
  double seconds = 0;
  size_t nodes_before = 0;
  size_t nodes_after = 0;
  size_t effect_times = 0;
  FuseReport report;  // That of a rewrite lists no fusions, since there is no journal.
  std::vector<FusionPicture> pictures;  // Only for --report.
};

// With those of its subgraphs.
inline size_t CountNodes(Graph& graph) {
  size_t count = 0;
  for (const Graph* part : WithSubgraphs(graph)) count += part->node_count();
  return count;
}

// What --max_error chose, and what it measured.
struct BudgetOutcome {
  struct Layer {
    std::string name;
    std::string op;
    std::string format;
    double share_of_error = 0;  // Estimated, from 0 to 1.
    double share_of_cost = 0;   // By the cost model, likewise.
    std::string note;           // Why it could be no narrower, where that is not the budget.
  };

  double max_error = 0;
  double error = 0;  // On the held-out samples.
  double choosing_error = 0;
  size_t rejections = 0;  // Faster choices that the held-out samples found to be over the budget.
  std::vector<std::string> choosing_samples;
  std::vector<std::string> held_out_samples;
  std::string summary;
  std::vector<Layer> layers;
};

struct CompileReport {
  std::string model;
  std::vector<PassOutcome> passes;
  std::vector<CacheOutcome> cache;
  std::optional<BudgetOutcome> budget;
  std::optional<NpuOutcome> npu;
  std::string verification;
  std::string failure;
};

}  // namespace ge
