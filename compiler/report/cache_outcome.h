#pragma once

#include <cstdint>
#include <string>

namespace ge {

// How the cache dealt with a pass or another callback.
struct CacheOutcome {
  enum class Result : uint8_t { kHit, kMiss, kUncacheable };

  std::string subject;  // A pass's name, or words such as "infer_meta of Rope".
  bool is_pass = false;
  Result result = Result::kHit;
  std::string reason;  // What changed, or what could not be tracked.
  double saved_seconds = 0;
};

}  // namespace ge
