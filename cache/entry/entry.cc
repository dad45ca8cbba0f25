#include "cache/entry/entry.h"

#include <utility>

#include "cache/entry/entry_generated.h"
#include "cache/entry/flat.h"
#include "cache/entry/packing.h"

namespace cache {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;
using rt2::Code;
using rt2::Error;

// Every lookup reads a key's whole record, so larger payloads are kept apart from it.
constexpr size_t kLargestInlinePayload = size_t{256} << 10;

Offset<fb::Dependency> AddDependency(FlatBufferBuilder& builder, const Dependency& dependency) {
  const auto anchor = builder.CreateSharedString(dependency.anchor);
  const auto name = builder.CreateString(dependency.name);
  const auto detail = builder.CreateSharedString(dependency.detail);
  const auto seen = builder.CreateString(dependency.seen.view());
  return fb::CreateDependency(builder, static_cast<uint8_t>(dependency.kind), anchor, name, detail,
                              seen);
}

std::string EncodeBody(const Entry& entry, std::vector<Item>& blobs) {
  FlatBufferBuilder builder;
  std::vector<Offset<fb::Dependency>> manifest;
  for (const Dependency& dependency : entry.manifest) {
    manifest.push_back(AddDependency(builder, dependency));
  }
  std::vector<Offset<fb::Answer>> answers;
  for (const auto& [input, answer] : entry.answers) {
    std::string_view inline_payload = answer.payload;
    int blob = -1;
    if (inline_payload.size() > kLargestInlinePayload) {
      std::string packed = Pack(std::exchange(inline_payload, ""), entry.manifest);
      blob = static_cast<int>(blobs.size());
      const Name name{ItemKind::kBlob, Sha256(packed)};
      blobs.push_back({name, std::move(packed)});
    }
    const auto digest = builder.CreateString(input.view());
    const auto details = builder.CreateString(answer.details);
    const auto payload = builder.CreateString(inline_payload);
    answers.push_back(fb::CreateAnswer(builder, digest, details, payload, blob));
  }
  return Finished(builder, fb::CreateBodyDirect(builder, &manifest, &answers));
}

Dependency ReadDependency(const fb::Dependency& stored) {
  if (stored.kind() > static_cast<uint8_t>(Dependency::kLastKind)) {
    throw Error(Code::kIo, "an entry is malformed");
  }
  return {static_cast<Dependency::Kind>(stored.kind()), stored.anchor()->str(),
          stored.name()->str(), stored.detail()->str(),
          Digest::FromBytes(stored.seen_digest()->string_view())};
}

// For bytes that a constructor has made or verified.
const fb::Entry& Root(const std::string& bytes) {
  return *flatbuffers::GetRoot<fb::Entry>(bytes.data());
}

}  // namespace

SealedEntry::SealedEntry(const Digest& key, const Entry& entry, const Keyring& keys,
                         std::vector<Item>& blobs) {
  std::vector<Item> own_blobs;
  FlatBufferBuilder builder;
  const auto body = builder.CreateString(Pack(EncodeBody(entry, own_blobs), entry.manifest));
  std::vector<Offset<fb::Blob>> references;
  for (Item& blob : own_blobs) {
    references.push_back(
        fb::CreateBlob(builder, builder.CreateString(blob.name.digest.view()), blob.bytes.size()));
    blobs.push_back(std::move(blob));
  }
  std::string inputs;
  for (const auto& [input, answer] : entry.answers) {
    if (entry.holds_weights) inputs += input.view();
  }
  const auto key_digest = builder.CreateString(key.view());
  const auto input_digests = builder.CreateString(inputs);
  bytes_ =
      Finished(builder, fb::CreateEntry(builder, key_digest, body, builder.CreateVector(references),
                                        entry.holds_weights, input_digests));
  digest_ = Sha256(bytes_);
  signature_ = keys.Sign(digest_);
}

SealedEntry::SealedEntry(const Digest& key, std::string bytes, const Digest& digest,
                         std::string signature)
    : bytes_(std::move(bytes)), digest_(digest), signature_(std::move(signature)) {
  if (Sha256(bytes_) != digest_) throw Error(Code::kIo, "an entry has been altered");
  if (VerifiedRoot<fb::Entry>(bytes_).key_digest()->string_view() != key.view()) {
    throw Error(Code::kIo, "an entry belongs to another key");
  }
  for (const BlobReference& blob : Blobs()) {
    if (blob.size > 2 * kMaxPackedBytes) throw Error(Code::kIo, "an entry is malformed");
  }
}

// Releases that did not list the inputs overlooked some weights, and a bundle may bring their
// entries.
bool SealedEntry::holds_weights() const {
  return Root(bytes_).holds_weights() || Root(bytes_).input_digests() == nullptr;
}

SealedEntry SealedEntry::ForSharing(bool share_weights) const {
  if (share_weights || !holds_weights()) return *this;
  FlatBufferBuilder builder;
  const auto key = builder.CreateString(Root(bytes_).key_digest());
  const auto body = builder.CreateString("");
  const auto blobs = builder.CreateVector(std::vector<Offset<fb::Blob>>());
  const auto inputs = builder.CreateString(flatbuffers::GetString(Root(bytes_).input_digests()));
  const std::string bytes =
      Finished(builder, fb::CreateEntry(builder, key, body, blobs, false, inputs));
  return {Digest::FromBytes(Root(bytes_).key_digest()->string_view()), bytes, Sha256(bytes), ""};
}

bool SealedEntry::is_stub() const { return Root(bytes_).body()->size() == 0; }

bool SealedEntry::IsStubFor(const Digest& input) const {
  return flatbuffers::GetString(Root(bytes_).input_digests()).find(input.view()) !=
         std::string::npos;
}

std::vector<BlobReference> SealedEntry::Blobs() const {
  std::vector<BlobReference> blobs;
  for (const fb::Blob* blob : *Root(bytes_).blobs()) {
    blobs.push_back({Digest::FromBytes(blob->digest()->string_view()), blob->size()});
  }
  return blobs;
}

Entry SealedEntry::Open() const {
  const std::string bytes = Unpack(Root(bytes_).body()->str());
  const auto& body = VerifiedRoot<fb::Body>(bytes);
  const std::vector<BlobReference> blobs = Blobs();
  Entry entry{.holds_weights = holds_weights()};
  for (const fb::Dependency* dependency : *body.manifest()) {
    entry.manifest.insert(entry.manifest.end(), ReadDependency(*dependency));
  }
  for (const fb::Answer* stored : *body.answers()) {
    Answer& answer = entry.answers[Digest::FromBytes(stored->input_digest()->string_view())];
    answer = {stored->details()->str(), stored->payload()->str()};
    if (stored->blob() < 0) continue;
    const auto index = static_cast<size_t>(stored->blob());
    if (index >= blobs.size()) throw Error(Code::kIo, "an entry is malformed");
    answer.blob = blobs[index];
  }
  return entry;
}

}  // namespace cache
