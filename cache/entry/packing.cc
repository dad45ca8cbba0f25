#include "cache/entry/packing.h"

#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "cache/entry/entry_generated.h"
#include "cache/entry/flat.h"

namespace cache {
namespace {

using rt2::Code;
using rt2::Error;

// Shorter values, such as "1" or "on", are no secrets and occur everywhere by chance.
constexpr size_t kShortestSecret = 4;
// Large payloads are weights, which higher levels shrink no further.
constexpr int kZstdLevel = 1;

struct Secret {
  std::string name;
  std::string value;
};

struct Occurrence {
  size_t offset;
  uint32_t secret;
};

Digest ValueDigest(const Secret& secret) {
  return Hasher().Add(secret.name).Add(secret.value).Finish();
}

size_t Search(std::string_view bytes, const std::string& value, size_t from) {
  const void* found = memmem(bytes.data() + from, bytes.size() - from, value.data(), value.size());
  return found == nullptr ? bytes.size() : static_cast<const char*>(found) - bytes.data();
}

std::vector<Secret> SecretsIn(std::string_view bytes, const Manifest& manifest) {
  std::vector<Secret> secrets;
  for (const Dependency& dependency : manifest) {
    if (dependency.kind != Dependency::Kind::kEnvironment) continue;
    Secret secret{dependency.name, rt2::Environment(dependency.name.c_str())};
    if (secret.value.size() >= kShortestSecret && Search(bytes, secret.value, 0) < bytes.size()) {
      secrets.push_back(std::move(secret));
    }
  }
  return secrets;
}

// By offset, and the longer first.
std::vector<Occurrence> Occurrences(std::string_view bytes, const std::vector<Secret>& secrets) {
  std::vector<Occurrence> found;
  for (uint32_t index = 0; index < secrets.size(); ++index) {
    const std::string& value = secrets[index].value;
    for (size_t at = Search(bytes, value, 0); at < bytes.size();
         at = Search(bytes, value, at + value.size())) {
      found.push_back({at, index});
    }
  }
  std::stable_sort(found.begin(), found.end(), [&](const Occurrence& a, const Occurrence& b) {
    if (a.offset != b.offset) return a.offset < b.offset;
    return secrets[a.secret].value.size() > secrets[b.secret].value.size();
  });
  return found;
}

std::string Compress(std::string_view bytes) {
  std::string compressed(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size =
      ZSTD_compress(compressed.data(), compressed.size(), bytes.data(), bytes.size(), kZstdLevel);
  if (ZSTD_isError(size) != 0) throw Error(Code::kIo, "zstd failed: {}", ZSTD_getErrorName(size));
  compressed.resize(size);
  return compressed;
}

std::string Decompress(std::string_view compressed) {
  // zstd's two error values are larger than any size.
  const uint64_t size = ZSTD_getFrameContentSize(compressed.data(), compressed.size());
  constexpr uint64_t kBestRatio = ZSTD_BLOCKSIZE_MAX / 4;  // A block of one repeated byte.
  if (size <= kMostPackedBytes && size / kBestRatio <= compressed.size()) {
    std::string bytes(size, '\0');
    if (ZSTD_decompress(bytes.data(), size, compressed.data(), compressed.size()) == size) {
      return bytes;
    }
  }
  throw Error(Code::kIo, "an entry does not decompress");
}

}  // namespace

std::string Pack(std::string_view bytes, const Manifest& manifest) {
  if (bytes.size() > kMostPackedBytes) {
    throw Error(Code::kLimitExceeded, "a result of {} bytes is too large to keep", bytes.size());
  }
  const std::vector<Secret> secrets = SecretsIn(bytes, manifest);
  std::vector<fb::Hole> holes;
  std::string kept;
  size_t next = 0;
  for (const Occurrence& occurrence : Occurrences(bytes, secrets)) {
    if (occurrence.offset < next) continue;
    kept += bytes.substr(next, occurrence.offset - next);
    holes.emplace_back(kept.size(), occurrence.secret);
    next = occurrence.offset + secrets[occurrence.secret].value.size();
  }
  if (!holes.empty()) bytes = kept += bytes.substr(next);

  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<fb::Variable>> variables;
  for (const Secret& secret : secrets) {
    const auto name = AddBytes(builder, secret.name);
    variables.push_back(
        fb::CreateVariable(builder, name, AddBytes(builder, ValueDigest(secret).view())));
  }
  const auto zstd = AddBytes(builder, Compress(bytes));
  const auto listed = builder.CreateVector(variables);
  return Finished(builder,
                  fb::CreatePacked(builder, zstd, listed, builder.CreateVectorOfStructs(holes)));
}

std::string Unpack(const std::string& packed) {
  const auto& root = VerifiedRoot<fb::Packed>(packed);
  std::vector<std::string> values;
  for (const fb::Variable* variable : *root.variables()) {
    Secret secret{variable->name()->str(), rt2::Environment(variable->name()->c_str())};
    if (ValueDigest(secret).view() != View(variable->value_digest())) {
      throw Error(Code::kIo, "the environment variable {} changed", secret.name);
    }
    values.push_back(std::move(secret.value));
  }
  std::string kept = Decompress(View(root.zstd()));
  if (root.holes()->size() == 0) return kept;

  std::string bytes;
  size_t next = 0;
  for (const fb::Hole* hole : *root.holes()) {
    if (hole->offset() < next || hole->offset() > kept.size() ||
        hole->variable() >= values.size() || bytes.size() > kMostPackedBytes) {
      throw Error(Code::kIo, "an entry is malformed");
    }
    bytes.append(kept, next, hole->offset() - next).append(values[hole->variable()]);
    next = hole->offset();
  }
  return bytes.append(kept, next);
}

}  // namespace cache
