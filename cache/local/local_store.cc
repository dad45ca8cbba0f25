#include "cache/local/local_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "cache/base/child_process.h"
#include "cache/entry/record.h"
#include "cache/local/database.h"
#include "cache/local/folder.h"

namespace cache {
namespace {

// The user may name a folder that holds other files, so ours are these suffixes of an unusual name.
constexpr const char* kNextStore = ".next";
constexpr const char* kUsage = ".usage";
constexpr const char* kFileDigests = ".digests";

constexpr int kLockTimeoutMs = 3000;
constexpr size_t kLargestFileDigests = size_t{16} << 20;
// What an item may take beyond its bytes: the rest of its last page.
constexpr uint64_t kItemOverhead = 4096;
// A transaction's pages stay in memory until it ends.
constexpr uint64_t kCopyBatchBytes = uint64_t{16} << 20;

void MergeRecords(const Database& store, const std::set<Digest>& replaced,
                  std::vector<Item>& items) {
  for (auto& [name, bytes] : items) {
    const auto stored = name.kind == ItemKind::kRecord ? store.Get(name) : std::nullopt;
    if (!stored) continue;
    bytes = EncodeRecord(DecodeRecord(name.digest, bytes), DecodeRecord(name.digest, *stored),
                         replaced);
  }
}

}  // namespace

LocalStore::LocalStore(const std::string& wanted_folder, uint64_t max_bytes, bool writable)
    : folder_(LocalFolderFor(wanted_folder)),
      path_(folder_ + "/entries.mdb"),
      max_bytes_(max_bytes),
      writable_(writable) {}

uint64_t LocalStore::bytes_on_disk() const { return FileSize(path_); }

void LocalStore::Locked(int kind, const std::function<void()>& body) const {
  // Unlike a lock file, the folder can be locked by those who cannot write to it.
  const Descriptor folder(folder_, O_RDONLY | O_DIRECTORY);
  if (!folder && errno == ENOENT) return;
  if (!folder) ThrowSystemError("open", folder_, errno);
  if (!folder.Lock(kind, kLockTimeoutMs)) {
    throw rt2::Error(rt2::Code::kIo, "another process keeps '{}' locked", folder_);
  }
  try {
    body();
  } catch (const Damaged& error) {
    const bool discarded = writable_ && unlink(path_.c_str()) == 0;
    throw Damaged(rt2::Text("the cache in '{}' is damaged ({}){}", folder_, error.what(),
                            discarded ? ", so it starts afresh" : "; `atc cache clear` resets it"));
  }
}

std::optional<std::string> LocalStore::Get(const Name& name) const {
  std::optional<std::string> bytes;
  Locked(LOCK_SH, [&] { bytes = Database(path_).Get(name); });
  return bytes;
}

std::map<Name, uint64_t> LocalStore::Sizes() const {
  std::map<Name, uint64_t> sizes;
  Locked(LOCK_SH, [&] { sizes = Database(path_).Sizes(); });
  return sizes;
}

void LocalStore::Put(std::vector<Item> items, const std::set<Digest>& replaced) const {
  uint64_t bytes = 0;
  std::vector<Name> names;
  for (const Item& item : items) {
    bytes += item.bytes.size();
    names.push_back(item.name);
  }
  EnsureFolder(folder_);
  OpenUsage().Note(names, {});
  Locked(LOCK_EX, [&] {
    const uint64_t bytes_before = bytes_on_disk();
    const auto attempt = [&](bool on_a_copy) {
      InChildProcess([&](const Channel& /*send*/) {
        const rlim_t seconds = 2 + ((bytes_before + bytes) >> 25);  // Damage can make LMDB loop.
        const rlimit limit = {seconds, seconds};
        setrlimit(RLIMIT_CPU, &limit);
        unlink((path_ + kNextStore).c_str());  // A killed writer's.
        if (on_a_copy) Rewrite(UINT64_MAX);
        MergeRecords(Database(path_), replaced, items);  // The parent's items stay as they were.
        Database::Write(path_, FileModeIn(folder_), items);
        if (bytes_on_disk() > max_bytes_) Rewrite(lasting_bytes());
      });
    };
    try {
      attempt(false);
    } catch (const rt2::Error&) {
      // The file or the machine may be at fault. Copying the entries tells which, and loses none:
      // it proves damage, leaves it behind with the old file, or fails as the write did.
      if (bytes_before == 0) unlink(path_.c_str());
      attempt(bytes_before > 0);
    }
  });
}

// An LMDB file never shrinks, so the newest items that fit in `room` are copied to a new one. Only
// one of the two is mapped at a time.
void LocalStore::Rewrite(uint64_t room) const {
  const Usage usage = OpenUsage();
  std::map<Name, uint64_t> sizes = Database(path_).Sizes();
  std::multimap<uint64_t, Name, std::greater<>> by_last_use;
  for (const auto& [name, bytes] : sizes) by_last_use.emplace(usage.LastUse(name), name);
  for (const auto& [last_use, name] : by_last_use) {
    const uint64_t bytes = sizes[name] += kItemOverhead;
    if (bytes > room) sizes.erase(name);
    if (bytes <= room) room -= bytes;
  }

  const std::string next = path_ + kNextStore;
  try {
    auto item = sizes.begin();
    do {
      std::vector<Item> batch;
      uint64_t bytes = 0;
      for (const Database old_store(path_); item != sizes.end() && bytes < kCopyBatchBytes;
           ++item) {
        std::optional<std::string> value = old_store.Get(item->first);
        if (value) batch.push_back({item->first, std::move(*value)});
        bytes += item->second;
      }
      Database::Write(next, FileModeIn(folder_), batch);
    } while (item != sizes.end());
    if (std::rename(next.c_str(), path_.c_str()) != 0) ThrowSystemError("replace", path_, errno);
  } catch (...) {
    unlink(next.c_str());
    throw;
  }
}

void LocalStore::Clear() const {
  Locked(LOCK_EX, [&] {
    for (const std::string& path :
         {path_, path_ + kNextStore, path_ + kUsage, path_ + kFileDigests}) {
      if (unlink(path.c_str()) != 0 && errno != ENOENT) ThrowSystemError("remove", path, errno);
    }
  });
}

Usage LocalStore::OpenUsage() const { return {path_ + kUsage, writable_, FileModeIn(folder_)}; }

std::string LocalStore::LoadFileDigests() const {
  return Descriptor(path_ + kFileDigests, O_RDONLY).Read(kLargestFileDigests);
}

// Writes in place, so that a killed build leaves nothing behind. A torn file fails its checksum.
void LocalStore::SaveFileDigests(std::string_view bytes) const {
  const Descriptor file(path_ + kFileDigests, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW,
                        FileModeIn(folder_));
  [[maybe_unused]] const ssize_t written = write(file.number(), bytes.data(), bytes.size());
}

}  // namespace cache
