// An entry is what one build learned under one key: answers, and the manifest they rest on.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cache/base/digest.h"
#include "cache/base/item.h"
#include "cache/entry/signing.h"
#include "cache/manifest/manifest.h"

namespace cache {

struct BlobReference {
  Digest digest;
  uint64_t size;
};

struct Answer {
  std::string details;  // Small, and at hand before the payload is fetched.
  std::string payload;
  std::optional<BlobReference> blob;  // Where the payload is instead, in an opened entry.
};

struct Entry {
  Manifest manifest;
  std::map<Digest, Answer> answers;  // By the digest of their input.
  bool holds_weights = false;        // Then it leaves the machine only if the user says so.
};

// An entry as it is stored. Its digest covers its key and, through theirs, its blobs.
class SealedEntry {
 public:
  // Adds the large payloads to `blobs`.
  SealedEntry(const Digest& key, const Entry& entry, const Keyring& keys, std::vector<Item>& blobs);
  // Throws unless the bytes are a whole entry for that key.
  SealedEntry(const Digest& key, std::string bytes, const Digest& digest, std::string signature);

  const std::string& bytes() const { return bytes_; }
  const Digest& digest() const { return digest_; }
  const std::string& signature() const { return signature_; }
  bool holds_weights() const;
  std::vector<BlobReference> Blobs() const;

  // What may leave the machine. For withheld weights it is a stub, so that a reader can say why
  // it misses. That names the inputs and nothing else, and as it answers none it needs no
  // signature.
  SealedEntry ForSharing(bool share_weights) const;
  bool is_stub() const;
  bool IsStubFor(const Digest& input) const;

  Entry Open() const;  // Throws as Unpack does.

 private:
  std::string bytes_;
  Digest digest_;
  std::string signature_;
};

}  // namespace cache
