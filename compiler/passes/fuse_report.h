// What one pass says about its run. It is plain data, and the cache stores it with the journal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "compiler/passes/editing/journal.h"

namespace ge {

struct Fusion {
  GraphPath graph;
  std::vector<NodeId> before;
  std::vector<NodeId> after;
  size_t journal_size;  // When it was reported.
};

// A place where the pass might have fired, and did not.
struct Miss {
  enum class Kind : uint8_t {
    kNearMiss,          // Only a part of the pattern matched. Collected while explaining.
    kRefused,           // All of it did, but a rule or a hook said no.
    kUnreadDifference,  // Refused in a way that the author may not expect, so it is always shown.
  };

  Kind kind;
  std::string node;  // Where matching stopped, as Node::Label.
  std::string reason;
  std::string source;  // The line of the pattern, if that is known.
};

struct FuseReport {
  static constexpr size_t kMaxMisses = 200;  // Of each kind.

  std::string pass_name;
  size_t match_times = 0;
  std::vector<Fusion> fusions;
  std::vector<Miss> misses;
  size_t omitted_misses = 0;
};

}  // namespace ge
