#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "cache/base/item.h"

struct MDB_env;
struct MDB_txn;

namespace cache {

// One transaction on an LMDB file, from open to close. LMDB's own locks are off, because they fail
// between containers and on read-only folders: the caller holds the folder's lock instead. No map
// outlives it either, so a file that others have grown or replaced needs no care.
//
// Reading throws Damaged if the file is not as it was written. One that is missing holds nothing.
class Database {
 public:
  explicit Database(std::string path) : Database(std::move(path), 0, 0) {}

  // Writes atomically. LMDB copies pages by the sizes in their headers, so damage ruins the heap:
  // call it in a child process. Its failures are never Damaged, as too many have other causes.
  static void Write(const std::string& path, unsigned file_mode, std::span<const Item> items);

  std::optional<std::string> Get(const Name& name) const;
  std::map<Name, uint64_t> Sizes() const;

 private:
  Database(std::string path, uint64_t room_bytes, unsigned file_mode);  // With room, to write.
  void Put(const Name& name, std::string_view bytes);
  void Resize(uint64_t bytes) const;
  // Makes an LMDB call. False for MDB_NOTFOUND; any other error is thrown.
  bool Call(const std::function<int()>& call) const;
  uint64_t BytesInUse() const;

  std::string path_;
  std::unique_ptr<MDB_env, void (*)(MDB_env*)> environment_;
  std::unique_ptr<MDB_txn, void (*)(MDB_txn*)> transaction_;  // Null if there is no file.
  unsigned table_ = 0;
  uint64_t file_bytes_;
};

uint64_t FileSize(const std::string& path);  // 0 if there is none.

}  // namespace cache
