#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "cache/base/digest.h"

namespace cache {

// Digests of files' contents, remembered by inode, size and times, so that a warm compile does not
// hash NumPy again. An edit can keep the size and mtime, but not the ctime.
class FileDigests {
 public:
  // `saved` is what an earlier Serialize gave. If it is damaged, nothing is remembered.
  explicit FileDigests(std::string_view saved = {});

  std::optional<Digest> Of(const std::string& path);  // Nothing unless it is a readable file.

  bool learned() const { return learned_; }
  std::string Serialize() const;

 private:
  std::map<Digest, Digest> contents_;  // By the digest of path and status.
  std::set<Digest> used_;
  bool learned_ = false;
};

}  // namespace cache
