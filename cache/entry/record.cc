#include "cache/entry/record.h"

#include <algorithm>

#include "cache/entry/entry_generated.h"
#include "cache/entry/flat.h"

namespace cache {
namespace {

// A miss opens them all.
constexpr size_t kMaxEntries = 128;
constexpr size_t kFullRecordBytes = size_t{4} << 20;

}  // namespace

Record DecodeRecord(const Digest& key, const std::string& bytes) {
  const auto& entries = *VerifiedRoot<fb::Record>(bytes).entries();
  // Tables may share their strings, so a small record could otherwise unfold into a vast one.
  size_t total = 0;
  Record record;
  for (const fb::Sealed* sealed : entries) {
    total += sealed->entry()->size() + sealed->signature()->size();
    if (total > bytes.size()) throw rt2::Error(rt2::Code::kIo, "an entry is malformed");
    record.emplace_back(key, sealed->entry()->str(),
                        Digest::FromBytes(sealed->digest()->string_view()),
                        sealed->signature()->str());
  }
  return record;
}

std::string EncodeRecord(const Record& newer, const Record& older,
                         const std::set<Digest>& replaced) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<fb::Sealed>> entries;
  std::set<std::pair<Digest, std::string_view>> added;
  const auto add = [&](const SealedEntry& entry) {
    if (!added.emplace(entry.digest(), entry.signature()).second) return;
    if (entries.size() == kMaxEntries || builder.GetSize() > kFullRecordBytes) return;
    const auto bytes = builder.CreateString(entry.bytes());
    const auto digest = builder.CreateString(entry.digest().view());
    const auto signature = builder.CreateString(entry.signature());
    entries.push_back(fb::CreateSealed(builder, bytes, digest, signature));
  };
  for (const SealedEntry& entry : newer) add(entry);
  for (const SealedEntry& entry : older) {
    if (!replaced.contains(entry.digest())) add(entry);
  }
  return Finished(builder, fb::CreateRecordDirect(builder, &entries));
}

bool Contains(const Record& record, const SealedEntry& entry) {
  return std::any_of(record.begin(), record.end(), [&](const SealedEntry& other) {
    return other.digest() == entry.digest() && other.signature() == entry.signature();
  });
}

}  // namespace cache
