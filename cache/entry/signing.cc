#include "cache/entry/signing.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "cache/base/system.h"
#include "runtime_rt2/base/error.h"

namespace cache {
namespace {

using rt2::Code;
using rt2::Error;
using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;

constexpr size_t kSignatureSize = 64;
constexpr size_t kLargestKeyFile = 65536;

const unsigned char* Unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

// The prefix keeps the signature from meaning anything to another program that shares the key.
std::string Message(const Digest& digest) { return "omkit cache entry " + digest.Hex(); }

// Without it OpenSSL would ask the terminal, and a build would hang.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

std::shared_ptr<EVP_PKEY> ReadKey(const std::string& path, bool is_private) {
  const Descriptor file(path, O_RDONLY);
  if (!file) ThrowSystemError("read the key", path, errno);
  const std::string text = file.Read(kLargestKeyFile);
  const Bio source(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  const auto read = is_private ? PEM_read_bio_PrivateKey : PEM_read_bio_PUBKEY;
  std::shared_ptr<EVP_PKEY> key(read(source.get(), nullptr, NoPassword, nullptr), EVP_PKEY_free);
  ERR_clear_error();
  if (!key || EVP_PKEY_get_base_id(key.get()) != EVP_PKEY_ED25519) {
    throw Error(Code::kInvalidArgument,
                "{} names '{}', which is not {} Ed25519 key in PEM form; "
                "`atc cache keygen NAME` writes one to NAME.{}",
                is_private ? "--cache_sign_key" : "--cache_trust_key", path,
                is_private ? "an unencrypted private" : "a public", is_private ? "key" : "pub");
  }
  return key;
}

// O_EXCL replaces nothing: no link either, nor a key that another process is just writing.
void WritePem(const std::string& path, unsigned mode, const std::function<int(BIO*)>& write) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  const Descriptor file(path, O_WRONLY | O_CREAT | O_EXCL, mode);
  if (!file && errno == EEXIST) {
    throw Error(Code::kIo, "'{}' exists already; remove it or choose another name", path);
  }
  if (!file) ThrowSystemError("write", path, errno);
  errno = ENOSPC;  // A short write sets none.
  const Bio sink(BIO_new_fd(file.number(), BIO_NOCLOSE), BIO_free);
  if (write(sink.get()) <= 0 || fsync(file.number()) != 0) {
    const int cause = errno;
    unlink(path.c_str());
    ThrowSystemError("write", path, cause);
  }
}

}  // namespace

Keyring::Keyring(const std::string& sign_key_file,
                 const std::vector<std::string>& trust_key_files) {
  if (!sign_key_file.empty()) {
    signer_ = ReadKey(sign_key_file, true);
    trusted_.push_back(signer_);
  }
  for (const std::string& path : trust_key_files) trusted_.push_back(ReadKey(path, false));
}

std::string Keyring::Sign(const Digest& digest) const {
  if (!signer_) return "";
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const std::string message = Message(digest);
  std::string signature(kSignatureSize, '\0');
  size_t size = signature.size();
  if (EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, signer_.get()) != 1 ||
      EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                     Unsigned(message), message.size()) != 1) {
    throw Error(Code::kInternal, "OpenSSL cannot sign with Ed25519");
  }
  return signature;
}

bool Keyring::Accepts(const Digest& digest, std::string_view signature) const {
  if (trusted_.empty()) return true;
  const std::string message = Message(digest);
  const bool accepted = std::any_of(trusted_.begin(), trusted_.end(), [&](const Key& key) {
    const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    return EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
           EVP_DigestVerify(context.get(), Unsigned(signature), signature.size(), Unsigned(message),
                            message.size()) == 1;
  });
  ERR_clear_error();
  return accepted;
}

void GenerateKeyPair(const std::string& private_file, const std::string& public_file) {
  const std::shared_ptr<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"),
                                      EVP_PKEY_free);
  if (!key) throw Error(Code::kInternal, "OpenSSL cannot make an Ed25519 key");
  WritePem(private_file, 0600, [&](BIO* sink) {
    return PEM_write_bio_PrivateKey(sink, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
  try {
    WritePem(public_file, 0666, [&](BIO* sink) { return PEM_write_bio_PUBKEY(sink, key.get()); });
  } catch (const Error&) {
    unlink(private_file.c_str());
    throw;
  }
}

}  // namespace cache
