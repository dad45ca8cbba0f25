#include "runtime_rt2/npy/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <string_view>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/base/printable.h"

namespace rt2 {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::string_view kLocalHeader = "PK\x03\x04";
constexpr std::string_view kDirectoryEntry = "PK\x01\x02";
constexpr std::string_view kEnd = "PK\x05\x06";
constexpr std::string_view kEnd64 = "PK\x06\x06";
constexpr std::string_view kEnd64Locator = "PK\x06\x07";
constexpr size_t kLocatorBytes = 20;
constexpr uint16_t kZip64Field = 1;
constexpr uint16_t kZip64Version = 45;
constexpr uint32_t kInZip64Field = 0xFFFFFFFF;
constexpr uint16_t kStored = 0;
constexpr uint16_t kDeflated = 8;
constexpr uint16_t kUtf8Names = 1U << 11U;
constexpr uint16_t kFirstOfJanuary1980 = 0x21;

void Expect(bool holds) {
  if (!holds)
    throw Error(Code::kInvalidInput, "the archive is truncated or damaged; save it again");
}

std::string_view AsText(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class Cursor {
 public:
  explicit Cursor(Bytes bytes, uint64_t position = 0) : rest_(bytes) { Take(position); }

  bool done() const { return rest_.empty(); }

  Bytes Take(uint64_t count) {
    Expect(count <= rest_.size());
    const Bytes taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  template <class T>
  T Read() {
    T value;
    std::memcpy(&value, Take(sizeof value).data(), sizeof value);
    return value;
  }

  void ReadSignature(std::string_view signature) {
    Expect(AsText(Take(signature.size())) == signature);
  }

 private:
  Bytes rest_;
};

struct Entry {
  std::string_view name;
  uint16_t method;
  uint32_t crc;
  uint64_t stored_size, size, header_position;
};

uint32_t Crc(Bytes bytes, uint32_t crc = 0) {
  return bytes.empty() ? crc
                       : crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

Bytes FindDirectory(Bytes archive) {
  const size_t end = AsText(archive).rfind(kEnd);
  Expect(end != std::string_view::npos);
  if (end >= kLocatorBytes &&
      AsText(archive).substr(end - kLocatorBytes).starts_with(kEnd64Locator)) {
    Cursor record(archive, Cursor(archive, end - kLocatorBytes + 8).Read<uint64_t>());
    record.ReadSignature(kEnd64);
    record.Take(36);  // Versions, disks and counts.
    const auto size = record.Read<uint64_t>();
    return Cursor(archive, record.Read<uint64_t>()).Take(size);
  }
  Cursor record(archive, end + 12);
  const auto size = record.Read<uint32_t>();
  return Cursor(archive, record.Read<uint32_t>()).Take(size);
}

Entry ReadEntry(Cursor& directory) {
  Entry entry{};
  directory.ReadSignature(kDirectoryEntry);
  directory.Take(6);  // Versions and flags.
  entry.method = directory.Read<uint16_t>();
  directory.Take(4);  // Time and date.
  entry.crc = directory.Read<uint32_t>();
  entry.stored_size = directory.Read<uint32_t>();
  entry.size = directory.Read<uint32_t>();
  const auto name_size = directory.Read<uint16_t>();
  const auto extra_size = directory.Read<uint16_t>();
  const auto comment_size = directory.Read<uint16_t>();
  directory.Take(8);  // Disk and attributes.
  entry.header_position = directory.Read<uint32_t>();
  entry.name = AsText(directory.Take(name_size));
  for (Cursor extra(directory.Take(extra_size)); !extra.done();) {
    const auto kind = extra.Read<uint16_t>();
    Cursor field(extra.Take(extra.Read<uint16_t>()));
    for (uint64_t* number : {&entry.size, &entry.stored_size, &entry.header_position}) {
      if (kind == kZip64Field && *number == kInZip64Field) *number = field.Read<uint64_t>();
    }
  }
  directory.Take(comment_size);
  return entry;
}

void Inflate(Bytes packed, std::span<std::byte> plain) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw Error(Code::kOutOfMemory, "out of memory");
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(plain.data());
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = std::min<uint64_t>(packed.size() - stream.total_in, UINT_MAX);
    stream.avail_out = std::min<uint64_t>(plain.size() - stream.total_out, UINT_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  Expect(status == Z_STREAM_END && stream.total_out == plain.size());
}

ZipMember Extract(Bytes archive, const Entry& entry) {
  if (entry.method != kStored && entry.method != kDeflated) {
    throw Error(Code::kInvalidInput, "'{}' has compression method {}; save the file with np.savez",
                entry.name, entry.method);
  }
  Cursor local(archive, entry.header_position);
  local.ReadSignature(kLocalHeader);
  local.Take(22);  // What the directory has said already.
  const auto name_size = local.Read<uint16_t>();
  local.Take(name_size + local.Read<uint16_t>());
  const Bytes stored = local.Take(entry.stored_size);
  constexpr uint64_t kBestDeflateRatio = 1032;
  Expect(entry.method == kStored ? entry.size == stored.size()
                                 : entry.size / kBestDeflateRatio <= stored.size());

  ZipMember member{std::string(entry.name), SharedHostMemory(entry.size), entry.size};
  const std::span contents(member.data.get(), member.size);
  if (entry.method == kStored) {
    std::ranges::copy(stored, contents.begin());
  } else {
    Inflate(stored, contents);
  }
  Expect(Crc(contents) == entry.crc);
  return member;
}

template <class... Numbers>
std::string Packed(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  return bytes;
}

}  // namespace

std::vector<ZipMember> ReadZip(Bytes archive) {
  if (!AsText(archive).starts_with("PK")) {
    throw Error(
        Code::kInvalidInput,
        "it is not an .npz file; save it with np.savez, or pass an .npy file as --input=NAME=FILE");
  }
  std::vector<ZipMember> members;
  for (Cursor directory(FindDirectory(archive)); !directory.done();) {
    members.push_back(Extract(archive, ReadEntry(directory)));
  }
  return members;
}

void ZipWriter::Add(const std::string& name, Bytes head, Bytes body) {
  if (name.size() > UINT16_MAX) {
    throw Error(Code::kLimitExceeded, "a name of {} bytes is too long for an .npz file",
                name.size());
  }
  const uint64_t size = head.size() + body.size();
  // NumPy cannot open an archive at all if a name that claims to be UTF-8 is not.
  const uint16_t flags = IsUtf8(name) ? kUtf8Names : 0;
  const std::string shared =
      Packed(kZip64Version, flags, kStored, uint16_t{0}, kFirstOfJanuary1980, Crc(body, Crc(head)),
             kInZip64Field, kInZip64Field, static_cast<uint16_t>(name.size()));
  const std::string local_extra = Packed(kZip64Field, uint16_t{16}, size, size);
  const std::string header = std::string(kLocalHeader) + shared +
                             Packed(static_cast<uint16_t>(local_extra.size())) + name + local_extra;
  file_.Write(header);
  file_.Write(head);
  file_.Write(body);

  const std::string extra = Packed(kZip64Field, uint16_t{24}, size, size, position_);
  constexpr size_t kCommentDiskAndAttributes = 10;
  directory_ += std::string(kDirectoryEntry) + Packed(kZip64Version) + shared +
                Packed(static_cast<uint16_t>(extra.size())) +
                std::string(kCommentDiskAndAttributes, '\0') + Packed(kInZip64Field) + name + extra;
  position_ += header.size() + size;
  ++members_;
}

void ZipWriter::Commit() {
  const uint64_t size = directory_.size();
  constexpr uint32_t kDisk = 0;
  file_.Write(directory_);
  // NumPy knows an empty archive by its beginning with the plain end record.
  if (members_ > 0) {
    file_.Write(std::string(kEnd64) + Packed(uint64_t{44}, kZip64Version, kZip64Version, kDisk,
                                             kDisk, members_, members_, size, position_));
    file_.Write(std::string(kEnd64Locator) + Packed(kDisk, position_ + size, uint32_t{1}));
  }
  const auto members = static_cast<uint16_t>(std::min<uint64_t>(members_, UINT16_MAX));
  const auto narrow = [](uint64_t value) {
    return static_cast<uint32_t>(std::min<uint64_t>(value, kInZip64Field));
  };
  file_.Write(std::string(kEnd) +
              Packed(kDisk, members, members, narrow(size), narrow(position_), uint16_t{0}));
  file_.Commit();
}

}  // namespace rt2
