#include "cache/local/database.h"

#include <fcntl.h>
#include <lmdb.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "cache/local/faults.h"
#include "cache/system.h"

namespace cache {
namespace {

// A value needs contiguous pages, so large ones are cut into chunks. The last is shorter than this,
// if need be empty. With its checksum and LMDB's header a chunk just fills 64 pages.
constexpr size_t kChunkBytes = (size_t{256} << 10) - 64;
constexpr size_t kKeyBytes = 1 + Digest::kSize + sizeof(uint32_t);

std::string ChunkKey(const Name& name, uint32_t index) {
  std::string key(1, static_cast<char>(name.shelf));
  key += name.digest.view();
  return key.append(reinterpret_cast<const char*>(&index), sizeof(index));
}

MDB_val ValueOf(const std::string& bytes) {
  return {bytes.size(), const_cast<char*>(bytes.data())};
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

void Database::Closer::operator()(MDB_env* environment) const { mdb_env_close(environment); }
void Database::Closer::operator()(MDB_txn* transaction) const { mdb_txn_abort(transaction); }

Database::Database(std::string path, uint64_t room_bytes, unsigned file_mode)
    : path_(std::move(path)) {
  const bool is_new = FileSize(path_) == 0;
  MDB_env* environment = nullptr;
  Call([&] { return mdb_env_create(&environment); });
  environment_.reset(environment);
  mdb_env_set_assert(environment, [](MDB_env*, const char*) { AbandonCall(); });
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
  if (is_new) chmod(path_.c_str(), file_mode);  // Whatever the umask.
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

std::optional<std::string> Database::GetChunk(const std::string& key) {
  MDB_val wanted = ValueOf(key);
  MDB_val found = {};
  if (!Call([&] { return mdb_get(transaction_.get(), table_, &wanted, &found); })) {
    return std::nullopt;
  }
  Checksum checksum;
  if (found.mv_size < checksum.size() || found.mv_size > checksum.size() + kChunkBytes) {
    throw Damaged("a value has an impossible size");
  }
  std::string chunk(found.mv_size - checksum.size(), '\0');
  CatchingFaults([&] {
    std::memcpy(checksum.data(), found.mv_data, checksum.size());
    std::memcpy(chunk.data(), static_cast<char*>(found.mv_data) + checksum.size(), chunk.size());
  });
  if (ChecksumOf(chunk, key) != checksum) throw Damaged("a value fails its checksum");
  return chunk;
}

std::optional<std::string> Database::Get(const Name& name) {
  std::optional<std::string> bytes = GetChunk(ChunkKey(name, 0));
  for (uint32_t index = 1; bytes && bytes->size() == index * kChunkBytes; ++index) {
    const std::optional<std::string> chunk = GetChunk(ChunkKey(name, index));
    if (!chunk) throw Damaged("a value has lost its end");
    *bytes += *chunk;
  }
  return bytes;
}

std::map<Name, uint64_t> Database::Sizes() {
  MDB_cursor* opened = nullptr;
  Call([&] { return mdb_cursor_open(transaction_.get(), table_, &opened); });
  const std::unique_ptr<MDB_cursor, decltype(&mdb_cursor_close)> cursor(opened, mdb_cursor_close);
  std::map<Name, uint64_t> sizes;
  std::string previous;
  MDB_val key = {};
  MDB_val value = {};
  while (Call([&] { return mdb_cursor_get(opened, &key, &value, MDB_NEXT); })) {
    if (key.mv_size != kKeyBytes) throw Damaged("a key has an impossible size");
    std::string text(kKeyBytes, '\0');
    CatchingFaults([&] { std::memcpy(text.data(), key.mv_data, kKeyBytes); });
    // This also ends a walk that damaged links lead in a circle.
    if (text <= previous) throw Damaged("its keys are out of order");
    const Name name{static_cast<Shelf>(text[0]), Digest::FromBytes(text.substr(1, Digest::kSize))};
    sizes[name] += value.mv_size;
    previous = std::move(text);
  }
  return sizes;
}

void Database::Put(const Name& name, std::string_view bytes) {
  uint32_t index = 0;
  for (size_t offset = 0; offset <= bytes.size(); offset += kChunkBytes) {
    const std::string key = ChunkKey(name, index++);
    const std::string_view chunk = bytes.substr(offset, kChunkBytes);
    const Checksum checksum = ChecksumOf(chunk, key);
    const std::string stored = std::string(checksum.data(), checksum.size()).append(chunk);
    MDB_val key_value = ValueOf(key);
    MDB_val value = ValueOf(stored);
    Call([&] { return mdb_put(transaction_.get(), table_, &key_value, &value, 0); });
  }
  for (bool deleted = true; deleted;) {  // The rest of a longer value.
    const std::string key = ChunkKey(name, index++);
    MDB_val key_value = ValueOf(key);
    deleted = Call([&] { return mdb_del(transaction_.get(), table_, &key_value, nullptr); });
  }
}

void Database::Write(const std::string& path, unsigned file_mode, const Items& items) try {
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
  Database written(path);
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
