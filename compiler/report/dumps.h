#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/report/dump_formats.h"

namespace ge {

// Writes graphs as DUMP_GE_GRAPH, DUMP_GRAPH_LEVEL, DUMP_GRAPH_FORMAT and DUMP_GRAPH_PATH ask.
class GraphDumper {
 public:
  // The DUMP_GRAPH_LEVEL that singles a stage out. Levels 1 and 2 include the later ones.
  enum class Level : uint8_t { kDetail = 1, kMain, kLast, kFirst };

  // Of the process, so that a second compile adds files.
  static inline std::atomic<int> next_number = 0;

  GraphDumper();  // Throws for a value that means nothing.

  bool is_on() const { return !formats_.empty(); }
  void Dump(const Graph& graph, std::string_view stage, Level level) const;
  // The files that have the name of a dump already, and which Dump may therefore replace.
  std::vector<std::string> EarlierFiles() const;

 private:
  bool Wants(std::string_view stage, Level level) const;

  DumpDetail detail_ = DumpDetail::kNoWeights;
  std::vector<DumpFormat> formats_;  // Empty if nothing is dumped.
  std::string levels_;
  std::string folder_;
};

}  // namespace ge
