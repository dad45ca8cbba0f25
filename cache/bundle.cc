#include "cache/bundle.h"

#include <fcntl.h>

#include <cstring>
#include <filesystem>
#include <set>
#include <vector>

#include "cache/entry/record.h"
#include "cache/local/local_store.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"

namespace cache {
namespace {

using rt2::Code;
using rt2::Error;

// Between them come the items, records before blobs: kind, digest, 64-bit size and bytes.
constexpr std::string_view kStart = "omkit cache bundle 1\n";
constexpr std::string_view kEnd = "end\n";

void WriteItem(rt2::AtomicFile& file, const Name& name, const std::string& bytes) {
  const uint64_t size = bytes.size();
  file.Write(name.view());
  file.Write(std::as_bytes(std::span(&size, 1)));
  file.Write(bytes);
}

std::string_view Take(std::string_view& rest, uint64_t size) {
  if (size > rest.size()) throw Error(Code::kIo, "it has been cut short");
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

Item ReadItem(std::string_view& rest) {
  const auto kind = static_cast<ItemKind>(Take(rest, 1).front());
  const Digest digest = Digest::FromBytes(Take(rest, Digest::kSize));
  uint64_t size = 0;
  std::memcpy(&size, Take(rest, sizeof(size)).data(), sizeof(size));
  return {{kind, digest}, std::string(Take(rest, size))};
}

// Counts the entries, and lists their blobs.
std::string Carry(const Record& record, BundleCounts& counts, std::set<Digest>& blobs) {
  for (const SealedEntry& entry : record) {
    if (!entry.is_stub()) ++counts.entries;
    for (const BlobReference& blob : entry.Blobs()) blobs.insert(blob.digest);
  }
  return EncodeRecord(record);
}

std::vector<Item> ReadItems(std::string_view rest, const Keyring& keys, BundleCounts& counts) {
  const auto is_refused = [&](const SealedEntry& entry) {
    return !entry.is_stub() && !keys.Accepts(entry.digest(), entry.signature());
  };
  std::vector<Item> items;
  std::set<Digest> blobs;
  while (rest != kEnd) {
    Item item = ReadItem(rest);
    const Digest& digest = item.name.digest;
    if (item.name.kind == ItemKind::kRecord) {
      Record record = DecodeRecord(digest, item.bytes);
      counts.left_out += std::erase_if(record, is_refused);
      if (!record.empty()) items.push_back({item.name, Carry(record, counts, blobs)});
    } else if (item.name.kind != ItemKind::kBlob || Sha256(item.bytes) != digest) {
      throw Error(Code::kIo, "a large result has been altered");
    } else if (blobs.contains(digest)) {
      items.push_back(std::move(item));
    }
  }
  return items;
}

}  // namespace

BundleCounts ExportBundle(const Options& options, const std::string& path) {
  const LocalStore store(options.folder, options.max_bytes, false);
  std::error_code absent;
  const uint64_t old_bytes = std::filesystem::file_size(path, absent);
  const bool replaces = !absent && old_bytes > 0;
  if (replaces && Descriptor(path, O_RDONLY).Read(kStart.size()) != kStart) {
    throw Error(Code::kIo, "'{}' exists and is not a cache bundle; choose another name", path);
  }
  rt2::AtomicFile file(path);
  file.Write(kStart);
  BundleCounts counts;
  std::set<Digest> blobs;
  for (const auto& [name, size] : store.Sizes()) {
    if (name.kind != ItemKind::kRecord) continue;
    const std::optional<std::string> bytes = store.Get(name);
    if (!bytes) continue;  // A build has just evicted it.
    Record record = DecodeRecord(name.digest, *bytes);
    for (SealedEntry& entry : record) {
      if (entry.holds_weights() && !options.share_weights) ++counts.left_out;
      entry = entry.ForSharing(options.share_weights);
    }
    WriteItem(file, name, Carry(record, counts, blobs));
  }
  if (replaces && counts.entries + counts.left_out == 0 &&
      old_bytes > kStart.size() + kEnd.size()) {
    throw Error(Code::kIo,
                "the cache in '{}' is empty, so the bundle '{}' is kept; "
                "`atc cache import` reads one",
                store.folder(), path);
  }
  for (const Digest& digest : blobs) {
    const Name name{ItemKind::kBlob, digest};
    if (const std::optional<std::string> bytes = store.Get(name)) WriteItem(file, name, *bytes);
  }
  file.Write(kEnd);
  file.Commit();
  return counts;
}

BundleCounts ImportBundle(const Options& options, const std::string& path) {
  const Keyring keys(options.sign_key_file, options.trust_key_files);
  const rt2::MappedFile file(path);
  if (!file.text().starts_with(kStart)) {
    throw Error(Code::kIo, "'{}' is not a cache bundle; `atc cache export FILE` writes one", path);
  }
  BundleCounts counts;
  std::vector<Item> items;
  try {
    items = ReadItems(file.text().substr(kStart.size()), keys, counts);
  } catch (const Error& error) {
    throw Error(Code::kIo, "the bundle '{}' is damaged ({}); copy or export it again", path,
                error.what());
  }
  LocalStore(options.folder, options.max_bytes, true).Put(std::move(items));
  return counts;
}

}  // namespace cache
