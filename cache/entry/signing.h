// Ed25519 keys in PEM files, as `openssl genpkey -algorithm ed25519` also writes them.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cache/base/digest.h"

struct evp_pkey_st;

namespace cache {

class Keyring {
 public:
  Keyring() = default;
  // Either may be empty. Throws, naming the file, if one holds no such key.
  Keyring(const std::string& sign_key_file, const std::vector<std::string>& trust_key_files);

  std::string Sign(const Digest& digest) const;  // Empty without a key to sign with.

  // With no keys, accepts all. A signer trusts itself, and no unsigned entry: it would go on to
  // sign results that were built on it.
  bool Accepts(const Digest& digest, std::string_view signature) const;

 private:
  using Key = std::shared_ptr<evp_pkey_st>;

  Key signer_;
  std::vector<Key> trusted_;
};

// Refuses to replace either file. Only its owner can read the private one.
void GenerateKeyPair(const std::string& private_file, const std::string& public_file);

}  // namespace cache
