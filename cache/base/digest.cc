#include "cache/base/digest.h"

// The EVP interface would first set up OpenSSL's providers, which takes 2.4 ms of every compile.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <endian.h>
#include <openssl/sha.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>

#include "cache/base/system.h"

namespace cache {
namespace {

Digest Finish(SHA256_CTX& state) {
  Digest digest;
  SHA256_Final(reinterpret_cast<unsigned char*>(digest.bytes.data()), &state);
  return digest;
}

}  // namespace

Digest Digest::FromBytes(std::string_view bytes) {
  if (bytes.size() != kSize) throw rt2::Error(rt2::Code::kIo, "a digest has the wrong length");
  Digest digest;
  std::copy(bytes.begin(), bytes.end(), digest.bytes.begin());
  return digest;
}

std::string Digest::Hex() const {
  const auto words = std::bit_cast<std::array<uint64_t, kSize / 8>>(bytes);
  return rt2::Join(words, "", [](uint64_t word) { return rt2::Text("{:016x}", be64toh(word)); });
}

Digest Sha256(std::string_view bytes) {
  SHA256_CTX state;
  SHA256_Init(&state);
  SHA256_Update(&state, bytes.data(), bytes.size());
  return Finish(state);
}

std::optional<Digest> Sha256OfFile(const Descriptor& file) {
  SHA256_CTX state;
  SHA256_Init(&state);
  const auto add = [&](std::string_view piece) {
    SHA256_Update(&state, piece.data(), piece.size());
  };
  return file.ReadPieces(SIZE_MAX, add) ? std::optional(Finish(state)) : std::nullopt;
}

Checksum ChecksumOf(std::string_view bytes, std::string_view context) {
  const XXH64_hash_t seed = XXH3_64bits(context.data(), context.size());
  return std::bit_cast<Checksum>(XXH3_128bits_withSeed(bytes.data(), bytes.size(), seed));
}

Hasher& Hasher::Add(std::string_view field) {
  Add(uint64_t{field.size()});
  fields_ += field;
  return *this;
}

Hasher& Hasher::Add(uint64_t number) {
  fields_.append(reinterpret_cast<const char*>(&number), sizeof(number));
  return *this;
}

}  // namespace cache
