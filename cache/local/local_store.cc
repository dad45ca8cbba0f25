#include "cache/local/local_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <vector>

#include "cache/entry/record.h"
#include "cache/local/containment.h"
#include "cache/local/database.h"
#include "cache/local/folder.h"

namespace cache {
namespace {

constexpr std::string_view kStoreFile = "entries.mdb";
constexpr std::string_view kNextStoreFile = "entries.mdb.next";
constexpr std::string_view kUsageFile = "usage";
constexpr std::string_view kFileDigestsFile = "file-digests";

constexpr int kLockPatienceMs = 3000;
constexpr size_t kLargestFileDigests = size_t{16} << 20;
// What an item may take beyond its bytes: the rest of its last page.
constexpr uint64_t kItemOverhead = 4096;

std::string Merged(const Item& record, const std::optional<std::string>& stored,
                   const std::set<Digest>& replaced) {
  if (!stored) return record.bytes;
  const Digest& key = record.name.digest;
  const Record newer = DecodeRecord(key, record.bytes);
  try {
    return EncodeRecord(newer, Without(DecodeRecord(key, *stored), replaced));
  } catch (const rt2::Error& error) {
    throw Damaged(error.what());
  }
}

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
    bytes += item.bytes.size() + kItemOverhead;
    if (item.name.shelf == Shelf::kRecord) bytes += kMostRecordBytes;  // Once it is merged.
    names.push_back(item.name);
  }
  EnsureFolder(folder_);
  OpenUsage(true).Touch(names);
  Locked(LOCK_EX, [&] {
    uint64_t work = bytes_on_disk();
    for (const Item& item : items) work += item.bytes.size();
    InChildProcess(2 + static_cast<unsigned>(work >> 26), [&] {
      Write(items, replaced, bytes);
      ReadBack(items);
      if (bytes_on_disk() > most_bytes_) Evict();
    });
  });
}

void LocalStore::Write(std::span<const Item> items, const std::set<Digest>& replaced,
                       uint64_t bytes) const {
  Database database(PathOf(kStoreFile), Database::ForWriting{bytes, FileModeIn(folder_)});
  for (const Item& item : items) {
    if (item.name.shelf == Shelf::kRecord) {
      database.Put(item.name, Merged(item, database.Get(item.name), replaced));
    } else {
      database.Put(item.name, item.bytes);
    }
  }
  database.Commit();
}

// A damaged page can accept a key and then never find it, so every build would miss in silence.
void LocalStore::ReadBack(std::span<const Item> items) const {
  Database database(PathOf(kStoreFile));
  for (const Item& item : items) {
    if (!database.Get(item.name)) throw Damaged("it loses what is put in it");
  }
}

// An LMDB file never shrinks, so the newest items are copied to a new one. They fill two thirds of
// the limit, which makes this rare.
void LocalStore::Evict() const {
  struct Candidate {
    uint64_t last_use;
    uint64_t bytes;
    Name name;
  };
  Database old_store(PathOf(kStoreFile));
  const Usage usage = OpenUsage(false);
  std::vector<Candidate> candidates;
  for (const auto& [name, bytes] : old_store.Sizes()) {
    candidates.push_back({usage.LastUse(name), bytes + kItemOverhead, name});
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.last_use > b.last_use; });

  const std::string next = PathOf(kNextStoreFile);
  unlink(next.c_str());
  try {
    uint64_t room = most_bytes_ / 3 * 2;
    Database new_store(next, Database::ForWriting{room, FileModeIn(folder_)});
    for (const Candidate& candidate : candidates) {
      if (candidate.bytes > room) continue;
      room -= candidate.bytes;
      if (const auto bytes = old_store.Get(candidate.name)) new_store.Put(candidate.name, *bytes);
    }
    new_store.Commit();
  } catch (const rt2::Error&) {
    unlink(next.c_str());
    throw;
  }
  if (std::rename(next.c_str(), PathOf(kStoreFile).c_str()) != 0) {
    ThrowSystemError("replace", PathOf(kStoreFile), errno);
  }
}

void LocalStore::Clear() const {
  // Only our own files: the user may have named a folder that holds others.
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
