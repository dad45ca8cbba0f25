#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cache/base/item.h"
#include "cache/local/usage.h"

namespace cache {

// The tier on this machine. Each call locks the folder only while it runs, so any number of
// processes and containers can share it, and a killed one leaves nothing to clean up.
//
// Only if reading proves the store damaged is it discarded, if it may be written, and the call
// throws Damaged. Any other failure leaves its entries as they were.
class LocalStore {
 public:
  LocalStore(const std::string& wanted_folder, uint64_t max_bytes, bool writable);

  const std::string& folder() const { return folder_; }
  uint64_t bytes_on_disk() const;
  // What is left when the store has outgrown its limit. Leaving a third free makes that rare.
  uint64_t lasting_bytes() const { return max_bytes_ / 3 * 2; }

  std::optional<std::string> Get(const Name& name) const;
  std::map<Name, uint64_t> Sizes() const;

  // Writes atomically. A record is merged with the one that is there, less the `replaced` entries.
  // Then, if the store has outgrown its limit, the items that were used longest ago are dropped.
  void Put(std::vector<Item> items, const std::set<Digest>& replaced = {}) const;
  void Clear() const;

  Usage OpenUsage() const;

  // What FileDigests has learned.
  std::string LoadFileDigests() const;
  void SaveFileDigests(std::string_view bytes) const;

 private:
  void Locked(int kind, const std::function<void()>& body) const;
  void Rewrite(uint64_t room) const;

  std::string folder_;
  std::string path_;
  uint64_t max_bytes_;
  bool writable_;
};

}  // namespace cache
