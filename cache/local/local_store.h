#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "cache/item.h"
#include "cache/local/usage.h"

namespace cache {

class Database;

// The tier on this machine. Each call locks the folder only while it runs, so any number of
// processes and containers can share it, and a killed one leaves nothing to clean up.
//
// Only if reading proves the store damaged is it discarded, if it may be written, and the call
// throws Damaged. Any other failure leaves its entries as they were.
class LocalStore {
 public:
  LocalStore(const std::string& wanted_folder, uint64_t most_bytes, bool writable);

  const std::string& folder() const { return folder_; }
  uint64_t bytes_on_disk() const;

  std::optional<std::string> Get(const Name& name) const;
  std::map<Name, uint64_t> Sizes() const;

  // All or nothing. A record is merged with the one that is there, less the `replaced` entries.
  // Then, if the store has outgrown its limit, the items that were used longest ago are dropped.
  void Put(std::span<const Item> items, const std::set<Digest>& replaced = {}) const;
  void Clear() const;

  void NoteUse(std::span<const Name> names, const Tally& tally) const;
  Tally Total() const;

  // What FileDigests has learned.
  std::string LoadFileDigests() const;
  void SaveFileDigests(std::string_view bytes) const;

 private:
  void Locked(int kind, const std::function<void()>& body) const;
  void Read(const std::function<void(Database&)>& body) const;
  void Add(std::span<const Item> items, const std::set<Digest>& replaced) const;
  void Rewrite(uint64_t room) const;
  Usage OpenUsage(bool for_writing) const;
  std::string PathOf(std::string_view file) const;

  std::string folder_;
  uint64_t most_bytes_;
  bool writable_;
};

}  // namespace cache
