#include "cache/local/local_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <deque>
#include <vector>

#include "cache/child_process.h"
#include "cache/entry/record.h"
#include "cache/local/database.h"
#include "cache/local/folder.h"

namespace cache {
namespace {

// The user may name a folder that holds other files, so these have names that no other would.
constexpr std::string_view kStoreFile = "entries.mdb";
constexpr std::string_view kNextStoreFile = "entries.mdb.next";
constexpr std::string_view kUsageFile = "entries.mdb.usage";
constexpr std::string_view kFileDigestsFile = "entries.mdb.digests";

constexpr int kLockPatienceMs = 3000;
constexpr size_t kLargestFileDigests = size_t{16} << 20;
// What an item may take beyond its bytes: the rest of its last page.
constexpr uint64_t kItemOverhead = 4096;
// A transaction's pages stay in memory until it ends.
constexpr uint64_t kCopyBatchBytes = uint64_t{16} << 20;

}  // namespace

LocalStore::LocalStore(const std::string& wanted_folder, uint64_t most_bytes, bool writable)
    : folder_(LocalFolderFor(wanted_folder)), most_bytes_(most_bytes), writable_(writable) {}

std::string LocalStore::PathOf(std::string_view file) const {
  return rt2::Text("{}/{}", folder_, file);
}

uint64_t LocalStore::bytes_on_disk() const { return FileSize(PathOf(kStoreFile)); }

void LocalStore::Locked(int kind, const std::function<void()>& body) const {
  // Unlike a lock file, the folder can be locked by those who cannot write to it.
  const Descriptor folder(folder_, O_RDONLY | O_DIRECTORY);
  if (!folder && folder.error() == ENOENT) return;
  if (!folder) ThrowSystemError("open", folder_, folder.error());
  if (!folder.Lock(kind, kLockPatienceMs)) {
    throw rt2::Error(rt2::Code::kIo, "another process keeps '{}' locked", folder_);
  }
  try {
    body();
  } catch (const Damaged& error) {
    const bool discarded = writable_ && unlink(PathOf(kStoreFile).c_str()) == 0;
    throw Damaged(rt2::Text("the cache in '{}' is damaged ({}){}", folder_, error.what(),
                            discarded ? ", so it starts afresh" : "; `atc cache clear` resets it"));
  }
}

void LocalStore::Read(const std::function<void(Database&)>& body) const {
  Locked(LOCK_SH, [&] {
    if (bytes_on_disk() == 0) return;
    Database database(PathOf(kStoreFile));
    body(database);
  });
}

std::optional<std::string> LocalStore::Get(const Name& name) const {
  std::optional<std::string> bytes;
  Read([&](Database& database) { bytes = database.Get(name); });
  return bytes;
}

std::map<Name, uint64_t> LocalStore::Sizes() const {
  std::map<Name, uint64_t> sizes;
  Read([&](Database& database) { sizes = database.Sizes(); });
  return sizes;
}

void LocalStore::Put(std::span<const Item> items, const std::set<Digest>& replaced) const {
  uint64_t bytes = 0;
  std::vector<Name> names;
  for (const Item& item : items) {
    bytes += item.bytes.size();
    names.push_back(item.name);
  }
  EnsureFolder(folder_);
  OpenUsage(true).Touch(names);
  Locked(LOCK_EX, [&] {
    const uint64_t bytes_before = bytes_on_disk();
    const auto attempt = [&](bool on_a_copy) {
      InChildProcess([&](const Channel& /*send*/) {
        const rlim_t seconds = 2 + ((bytes_before + bytes) >> 25);  // Damage can make LMDB loop.
        const rlimit limit = {seconds, seconds};
        setrlimit(RLIMIT_CPU, &limit);
        if (on_a_copy) Rewrite(UINT64_MAX);
        Add(items, replaced);
        // Filling two thirds of the limit makes this rare.
        if (bytes_on_disk() > most_bytes_) Rewrite(most_bytes_ / 3 * 2);
      });
    };
    try {
      attempt(false);
    } catch (const rt2::Error&) {
      // The file or the machine may be at fault. Copying the entries tells which, and loses none:
      // it proves damage, leaves it behind with the old file, or fails as the write did.
      if (bytes_before == 0) unlink(PathOf(kStoreFile).c_str());
      attempt(bytes_before > 0);
    }
  });
}

void LocalStore::Add(std::span<const Item> items, const std::set<Digest>& replaced) const {
  Database::Items merged;
  std::deque<std::string> records;
  std::optional<Database> old_store;
  if (bytes_on_disk() > 0) old_store.emplace(PathOf(kStoreFile));
  for (const auto& [name, bytes] : items) {
    merged[name] = bytes;
    if (!old_store || name.shelf != Shelf::kRecord) continue;
    if (const std::optional<std::string> stored = old_store->Get(name)) {
      const Record older = Without(DecodeRecord(name.digest, *stored), replaced);
      merged[name] = records.emplace_back(EncodeRecord(DecodeRecord(name.digest, bytes), older));
    }
  }
  old_store.reset();
  Database::Write(PathOf(kStoreFile), FileModeIn(folder_), merged);
}

// An LMDB file never shrinks, so the newest items that fit in `room` are copied to a new one. Only
// one of the two is mapped at a time.
void LocalStore::Rewrite(uint64_t room) const {
  const std::string path = PathOf(kStoreFile);
  const Usage usage = OpenUsage(false);
  std::map<Name, uint64_t> sizes = Database(path).Sizes();
  std::multimap<uint64_t, Name, std::greater<>> by_last_use;
  for (const auto& [name, bytes] : sizes) by_last_use.emplace(usage.LastUse(name), name);
  for (const auto& [last_use, name] : by_last_use) {
    const uint64_t bytes = sizes[name] += kItemOverhead;
    if (bytes > room) sizes.erase(name);
    if (bytes <= room) room -= bytes;
  }

  const std::string next = PathOf(kNextStoreFile);
  unlink(next.c_str());
  try {
    auto item = sizes.begin();
    do {
      Database::Items batch;
      std::deque<std::string> values;
      uint64_t bytes = 0;
      for (Database old_store(path); item != sizes.end() && bytes < kCopyBatchBytes; ++item) {
        std::optional<std::string> value = old_store.Get(item->first);
        if (value) batch[item->first] = values.emplace_back(std::move(*value));
        bytes += item->second;
      }
      Database::Write(next, FileModeIn(folder_), batch);
    } while (item != sizes.end());
    if (std::rename(next.c_str(), path.c_str()) != 0) ThrowSystemError("replace", path, errno);
  } catch (...) {
    unlink(next.c_str());
    throw;
  }
}

void LocalStore::Clear() const {
  Locked(LOCK_EX, [&] {
    for (const std::string_view file : {kStoreFile, kNextStoreFile, kUsageFile, kFileDigestsFile}) {
      const std::string path = PathOf(file);
      if (unlink(path.c_str()) != 0 && errno != ENOENT) ThrowSystemError("remove", path, errno);
    }
  });
}

Usage LocalStore::OpenUsage(bool for_writing) const {
  return {PathOf(kUsageFile), for_writing, FileModeIn(folder_)};
}

void LocalStore::NoteUse(std::span<const Name> names, const Tally& tally) const {
  const Usage usage = OpenUsage(true);
  usage.Touch(names);
  usage.Add(tally);
}

Tally LocalStore::Total() const { return OpenUsage(false).Total(); }

std::string LocalStore::LoadFileDigests() const {
  const Descriptor file(PathOf(kFileDigestsFile), O_RDONLY);
  return file.Read(kLargestFileDigests);
}

// In place, so that a killed build leaves no litter. A torn file fails its checksum.
void LocalStore::SaveFileDigests(std::string_view bytes) const {
  const Descriptor file(PathOf(kFileDigestsFile), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW,
                        FileModeIn(folder_));
  [[maybe_unused]] const ssize_t written = write(file.number(), bytes.data(), bytes.size());
}

}  // namespace cache
