// Results that cost minutes and may have gigabytes. Each is stored as soon as it is known, and in
// pieces, so that the copies which the tiers make of it stay small. A piece is filed by its
// content, so what results have in common, as a model's gears do its weights, is kept and sent
// once.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "cache/cache.h"

namespace cache {

// There is no manifest. What a result depends on is in its key, or in the conditions that were
// stored with it, which only the caller understands.
class LargeResults {
 public:
  explicit LargeResults(Cache& cache) : cache_(cache) {}

  struct Found {
    std::optional<std::string> bytes;
    double seconds = 0;   // That it took to make.
    std::string why_not;  // Empty if there is no entry at all.
  };
  Found Find(const Digest& key, const Cache::Validator& check_conditions);
  void Store(const Digest& key, std::string_view bytes, std::string_view conditions, double seconds,
             bool holds_weights);

 private:
  bool AppendPieces(std::span<const Digest> keys, std::string& bytes);
  std::string StorePieces(std::string_view bytes, bool holds_weights);  // Returns their keys.
  void Flush(uint64_t new_bytes) { cache_.FlushEarly(cache_.Reserve(new_bytes)); }

  Cache& cache_;
  std::set<Digest> met_;  // The pieces that this build has found or stored.
};

}  // namespace cache
