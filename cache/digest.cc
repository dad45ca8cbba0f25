#include "cache/digest.h"

// The EVP interface would first set up OpenSSL's providers, which takes 2.4 ms of every compile.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "runtime_rt2/base/error.h"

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
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const char byte : bytes) {
    hex += kDigits[static_cast<uint8_t>(byte) / 16];
    hex += kDigits[static_cast<uint8_t>(byte) % 16];
  }
  return hex;
}

Digest Sha256(std::string_view bytes) {
  SHA256_CTX state;
  SHA256_Init(&state);
  SHA256_Update(&state, bytes.data(), bytes.size());
  return Finish(state);
}

std::optional<Digest> Sha256OfFile(int descriptor) {
  SHA256_CTX state;
  SHA256_Init(&state);
  std::array<char, 65536> buffer;
  while (true) {
    const ssize_t count = read(descriptor, buffer.data(), buffer.size());
    if (count == 0) return Finish(state);
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) SHA256_Update(&state, buffer.data(), static_cast<size_t>(count));
  }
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
