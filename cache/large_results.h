// Results that cost minutes and may have gigabytes. Each is stored as soon as it is known, and in
// pieces, so that the copies which the tiers make of it stay small.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cache/cache.h"

namespace cache {

// A key stands for all that its result depends on: there is no manifest.
class LargeResults {
 public:
  explicit LargeResults(Cache& cache) : cache_(cache) {}

  struct Found {
    std::optional<std::string> bytes;
    double seconds = 0;   // That it took to make.
    std::string why_not;  // Empty if there is no entry at all.
  };
  Found Find(const Digest& key);
  void Store(const Digest& key, std::string_view bytes, double seconds, bool holds_weights);

 private:
  void NoteHeld(uint64_t bytes, bool keep_locally);

  Cache& cache_;
  uint64_t held_bytes_ = 0;  // By the cache, since its last flush.
};

}  // namespace cache
