#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "cache/item.h"

struct MDB_env;
struct MDB_txn;

namespace cache {

// One transaction on an LMDB file, from open to close. LMDB's own locks are off, because they fail
// between containers and on read-only folders: the caller holds the folder's lock instead. No map
// outlives it either, so a file that others have grown or replaced needs no care.
//
// Throws Damaged if the file is not as it was written.
class Database {
 public:
  struct ForWriting {
    uint64_t room_bytes;  // At least what will be put.
    unsigned file_mode;
  };

  explicit Database(std::string path, std::optional<ForWriting> writing = std::nullopt);

  std::optional<std::string> Get(const Name& name);
  std::map<Name, uint64_t> Sizes();
  void Put(const Name& name, std::string_view bytes);
  void Commit();

 private:
  struct Closer {
    void operator()(MDB_env* environment) const;
    void operator()(MDB_txn* transaction) const;
  };

  // Makes an LMDB call. False for MDB_NOTFOUND; any other error is thrown.
  bool Call(const std::function<int()>& call) const;
  uint64_t BytesInUse() const;
  std::optional<std::string> GetChunk(const std::string& key);

  std::string path_;
  uint64_t file_bytes_ = 0;
  std::unique_ptr<MDB_env, Closer> environment_;
  std::unique_ptr<MDB_txn, Closer> transaction_;
  unsigned table_ = 0;
};

uint64_t FileSize(const std::string& path);  // 0 if there is none.

}  // namespace cache
