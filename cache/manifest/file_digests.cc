#include "cache/manifest/file_digests.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>

#include "cache/base/system.h"

namespace cache {
namespace {

constexpr size_t kMaxRemembered = 4096;
constexpr size_t kRowSize = 2 * Digest::kSize;
// File systems round times by up to two seconds, so a younger file could change unnoticed.
constexpr time_t kSettledSeconds = 2;

Digest Identity(const std::string& path, const struct stat& status) {
  Hasher hasher;
  hasher.Add(path).Add(status.st_dev).Add(status.st_ino).Add(status.st_size);
  for (const timespec& time : {status.st_mtim, status.st_ctim}) {
    hasher.Add(time.tv_sec).Add(time.tv_nsec);
  }
  return hasher.Finish();
}

}  // namespace

FileDigests::FileDigests(std::string_view saved) {
  if (saved.size() < Digest::kSize) return;
  std::string_view rows = saved.substr(Digest::kSize);
  if (Sha256(rows).view() != saved.substr(0, Digest::kSize)) return;
  for (; rows.size() >= kRowSize; rows.remove_prefix(kRowSize)) {
    contents_.emplace_hint(contents_.end(), Digest::FromBytes(rows.substr(0, Digest::kSize)),
                           Digest::FromBytes(rows.substr(Digest::kSize, Digest::kSize)));
  }
}

std::optional<Digest> FileDigests::Of(const std::string& path) {
  // Opening, unlike stat, makes a network file system fetch fresh attributes.
  const Descriptor file(path, O_RDONLY);
  struct stat status = {};
  if (!file || fstat(file.number(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const Digest identity = Identity(path, status);
  used_.insert(identity);
  if (const auto found = contents_.find(identity); found != contents_.end()) return found->second;

  const time_t changed = std::max(status.st_mtim.tv_sec, status.st_ctim.tv_sec);
  const bool settled = std::time(nullptr) > changed + kSettledSeconds;
  const std::optional<Digest> content = Sha256OfFile(file);
  if (content && settled) {
    contents_.emplace(identity, *content);
    learned_ = true;
  }
  return content;
}

std::string FileDigests::Serialize() const {
  std::string rows;
  for (const auto& [identity, content] : contents_) {
    if (contents_.size() > kMaxRemembered && !used_.contains(identity)) continue;
    rows.append(identity.view()).append(content.view());
  }
  return std::string(Sha256(rows).view()) + rows;
}

}  // namespace cache
