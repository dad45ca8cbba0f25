// What happened in one compile, for the console, fusion_result.json and --report.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "compiler/passes/fuse_report.h"
#include "compiler/report/cache_outcome.h"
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

struct CompileReport {
  std::string model;
  std::vector<PassOutcome> passes;
  std::vector<CacheOutcome> cache;
  std::string verification;
  std::string failure;
};

}  // namespace ge
