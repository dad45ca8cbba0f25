#include "cache/entry/packing.h"

#include <openssl/evp.h>
#include <zstd.h>

#include <memory>
#include <vector>

#include "cache/entry/entry_generated.h"
#include "cache/entry/flat.h"

namespace cache {
namespace {

using rt2::Code;
using rt2::Error;

constexpr size_t kNonceSize = 16;
// Large payloads are weights, which higher levels shrink no further.
constexpr int kZstdLevel = 1;

Digest ValueDigest(const std::string& name, std::string_view value) {
  return Hasher().Add(name).Add(value).Finish();
}

// Counter mode, so it also decrypts. The entry's digest vouches for the bytes.
void Encrypt(const Digest& key, std::string_view nonce, std::string& bytes) {
  const auto raw = [](const char* data) { return reinterpret_cast<const unsigned char*>(data); };
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> cipher(EVP_CIPHER_CTX_new(),
                                                                          EVP_CIPHER_CTX_free);
  auto* data = reinterpret_cast<unsigned char*>(bytes.data());
  int size = static_cast<int>(bytes.size());
  if (cipher == nullptr ||
      EVP_EncryptInit_ex(cipher.get(), EVP_aes_256_ctr(), nullptr, raw(key.bytes.data()),
                         raw(nonce.data())) != 1 ||
      EVP_EncryptUpdate(cipher.get(), data, &size, data, size) != 1) {
    throw Error(Code::kIo, "OpenSSL has no AES");
  }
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
  if (size <= kMaxPackedBytes && size / kBestRatio <= compressed.size()) {
    std::string bytes(size, '\0');
    if (ZSTD_decompress(bytes.data(), size, compressed.data(), compressed.size()) == size) {
      return bytes;
    }
  }
  throw Error(Code::kIo, "an entry does not decompress");
}

}  // namespace

std::string Pack(std::string_view bytes, const Manifest& manifest) {
  if (bytes.size() > kMaxPackedBytes) {
    throw Error(Code::kLimitExceeded, "a result of {} bytes is too large to keep", bytes.size());
  }
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<fb::Variable>> variables;
  Hasher key;
  key.Add("key");
  for (const Dependency& read : manifest) {
    if (read.kind != Dependency::Kind::kEnvironment) continue;
    const std::string value = rt2::Environment(read.name.c_str());
    if (value.empty()) continue;
    key.Add(read.name).Add(value);
    const auto name = builder.CreateString(read.name);
    const auto digest = builder.CreateString(ValueDigest(read.name, value).view());
    variables.push_back(fb::CreateVariable(builder, name, digest));
  }
  std::string frame = Compress(bytes);
  if (!variables.empty()) {
    // From the text and the key, so that equal entries stay equal and others share no key stream.
    const Digest nonce = Hasher().Add(key.Finish()).Add(Sha256(frame)).Finish();
    Encrypt(key.Finish(), nonce.view(), frame);
    frame.insert(0, nonce.view().substr(0, kNonceSize));
  }
  const auto zstd = builder.CreateString(frame);
  return Finished(builder, fb::CreatePacked(builder, zstd, builder.CreateVector(variables)));
}

std::string Unpack(const std::string& packed) {
  const auto& root = VerifiedRoot<fb::Packed>(packed);
  const std::string_view stored = root.zstd()->string_view();
  if (root.variables()->size() == 0) return Decompress(stored);
  Hasher key;
  key.Add("key");
  for (const fb::Variable* variable : *root.variables()) {
    const std::string name = variable->name()->str();
    const std::string value = rt2::Environment(name.c_str());
    if (ValueDigest(name, value).view() != variable->value_digest()->string_view()) {
      throw Error(Code::kIo, "the environment variable {} changed", name);
    }
    key.Add(name).Add(value);
  }
  if (stored.size() < kNonceSize) throw Error(Code::kIo, "an entry is malformed");
  std::string frame(stored.substr(kNonceSize));
  Encrypt(key.Finish(), stored, frame);
  return Decompress(frame);
}

}  // namespace cache
