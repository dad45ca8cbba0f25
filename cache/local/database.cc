#include "cache/local/database.h"

#include <fcntl.h>
#include <lmdb.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "cache/base/system.h"
#include "cache/local/faults.h"

namespace cache {
namespace {

constexpr size_t kLongestKey = 511;  // That LMDB can write.

MDB_val KeyOf(const Name& name) { return {sizeof(name), const_cast<Name*>(&name)}; }

std::string CopyOf(const MDB_val& mapped, uint64_t max_bytes) {
  if (mapped.mv_size > max_bytes) throw Damaged("a key or value has an impossible size");
  std::string bytes(mapped.mv_size, '\0');
  CatchingFaults([&] { std::memcpy(bytes.data(), mapped.mv_data, bytes.size()); });
  return bytes;
}

// LMDB maps as many pages as the file's headers count, so a wrong count looks like a lack of
// memory, and it has no call that tells the count before then.
void RequireCountedPages(const std::string& path) {
  struct Header {  // Of format 1, on 64 bits.
    uint64_t page_number, flags, magic_and_version, address, map_bytes;
    uint32_t page_bytes;
    std::array<uint32_t, 23> tables;
    uint64_t last_page;
  } header = {};
  const Descriptor file(path, O_RDONLY);
  for (int page = 0; page < 2; ++page) {
    if (pread(file.number(), &header, sizeof(header), header.page_bytes) == sizeof(header) &&
        header.magic_and_version == 0x1'BEEFC0DE &&
        header.last_page >= FileSize(path) / std::max(header.page_bytes, 1U)) {
      throw Damaged("it has been cut short");
    }
  }
}

}  // namespace

Database::Database(std::string path, uint64_t room_bytes, unsigned file_mode)
    : path_(std::move(path)),
      environment_(nullptr, mdb_env_close),
      transaction_(nullptr, mdb_txn_abort),
      file_bytes_(FileSize(path_)) {
  if (file_bytes_ == 0 && room_bytes == 0) return;
  MDB_env* environment = nullptr;
  Call([&] { return mdb_env_create(&environment); });
  environment_.reset(environment);
  mdb_env_set_assert(environment, [](MDB_env*, const char*) { std::raise(SIGSEGV); });  // For Call.
  Call([&] { return mdb_env_set_mapsize(environment, 1); });  // It is raised to what is in use.

  // A sync can wait behind the hundreds of megabytes of the OM that was just written. Without one a
  // power cut may damage the file, which is found and repaired as any damage is.
  const unsigned flags = MDB_NOSUBDIR | MDB_NOLOCK | (room_bytes > 0 ? MDB_NOSYNC : MDB_RDONLY);
  try {
    Call([&] { return mdb_env_open(environment, path_.c_str(), flags, file_mode); });
  } catch (const rt2::Error&) {
    RequireCountedPages(path_);
    throw;
  }
  if (file_bytes_ == 0) chmod(path_.c_str(), file_mode);  // Whatever the umask.
  const uint64_t in_use = BytesInUse();
  if (in_use > FileSize(path_)) throw Damaged("it has been cut short");
  if (room_bytes > 0) {
    Call([&] { return mdb_env_set_mapsize(environment, in_use + room_bytes); });
    // LMDB does not write last pages that it has freed again, which would look like a cut file.
    Resize(in_use + room_bytes);
  }

  MDB_txn* transaction = nullptr;
  Call([&] { return mdb_txn_begin(environment, nullptr, flags & MDB_RDONLY, &transaction); });
  transaction_.reset(transaction);
  Call([&] { return mdb_dbi_open(transaction, nullptr, 0, &table_); });
}

bool Database::Call(const std::function<int()>& call) const {
  int code = 0;
  CatchingFaults([&] { code = call(); });
  if (code == MDB_SUCCESS || code == MDB_NOTFOUND) return code == MDB_SUCCESS;
  if (code < 0) throw Damaged(mdb_strerror(code));  // LMDB's own codes; the others are errno's.
  // LMDB gives EIO for any write that was cut short.
  if (code == EIO) throw rt2::Error(rt2::Code::kIo, "the disk of '{}' is full or failing", path_);
  ThrowSystemError("use", path_, code);
}

void Database::Resize(uint64_t bytes) const {
  if (truncate(path_.c_str(), static_cast<off_t>(bytes)) != 0) {
    ThrowSystemError("write", path_, errno);
  }
}

uint64_t Database::BytesInUse() const {
  MDB_envinfo info = {};
  MDB_stat statistics = {};
  Call([&] { return mdb_env_info(environment_.get(), &info); });
  Call([&] { return mdb_env_stat(environment_.get(), &statistics); });
  return (info.me_last_pgno + 1) * statistics.ms_psize;
}

std::optional<std::string> Database::Get(const Name& name) const {
  MDB_val key = KeyOf(name);
  MDB_val value = {};
  if (!transaction_ || !Call([&] { return mdb_get(transaction_.get(), table_, &key, &value); })) {
    return std::nullopt;
  }
  std::string bytes = CopyOf(value, file_bytes_);
  const size_t size = bytes.size() - std::min(bytes.size(), sizeof(Checksum));
  const Checksum checksum = ChecksumOf({bytes.data(), size}, name.view());
  if (!bytes.ends_with(std::string_view(checksum.data(), checksum.size())))
    throw Damaged("a value fails its checksum");
  bytes.resize(size);
  return bytes;
}

std::map<Name, uint64_t> Database::Sizes() const {
  if (!transaction_) return {};
  MDB_cursor* opened = nullptr;
  Call([&] { return mdb_cursor_open(transaction_.get(), table_, &opened); });
  const std::unique_ptr<MDB_cursor, decltype(&mdb_cursor_close)> cursor(opened, mdb_cursor_close);
  std::map<Name, uint64_t> sizes;
  std::string previous;
  MDB_val key = {};
  MDB_val value = {};
  while (Call([&] { return mdb_cursor_get(opened, &key, &value, MDB_NEXT); })) {
    const std::string text = CopyOf(key, kLongestKey);
    // This also ends a walk that damaged links lead in a circle.
    if (text <= std::exchange(previous, text)) throw Damaged("its keys are out of order");
    if (text.size() != sizeof(Name)) continue;  // Of another release.
    sizes[{static_cast<ItemKind>(text[0]), Digest::FromBytes(text.substr(1))}] = value.mv_size;
  }
  return sizes;
}

void Database::Put(const Name& name, std::string_view bytes) {
  const Checksum checksum = ChecksumOf(bytes, name.view());
  MDB_val key = KeyOf(name);
  MDB_val value = {bytes.size() + checksum.size(), nullptr};
  Call([&] { return mdb_put(transaction_.get(), table_, &key, &value, MDB_RESERVE); });
  std::ranges::copy(checksum, std::ranges::copy(bytes, static_cast<char*>(value.mv_data)).out);
}

void Database::Write(const std::string& path, unsigned file_mode, std::span<const Item> items) try {
  // The map counts against `ulimit -v`, so it has no more room than the write can need: for each
  // item the rest of its last page, a copied leaf and branch and a split; and the list of free
  // pages.
  uint64_t room = (4 * items.size() + 64) * sysconf(_SC_PAGESIZE);
  for (const auto& [name, bytes] : items) room += bytes.size() + bytes.size() / 16;
  Database database(path, room, file_mode);
  for (const auto& [name, bytes] : items) database.Put(name, bytes);
  database.Call([&] { return mdb_txn_commit(database.transaction_.release()); });
  database.Resize(database.BytesInUse());
  database.environment_.reset();

  // A damaged page can accept a key and then never find it, so every build would miss in silence.
  const Database written(path);
  for (const auto& [name, bytes] : items) {
    if (!written.Get(name)) throw Damaged("it loses what is put in it");
  }
} catch (const Damaged& error) {
  throw rt2::Error(rt2::Code::kIo, "cannot write '{}': {}", path, error.what());
}

uint64_t FileSize(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 && errno != ENOENT) ThrowSystemError("read", path, errno);
  return status.st_size;
}

}  // namespace cache
