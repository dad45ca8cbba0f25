// As much of the ZIP format as NumPy's .npz files use: stored and deflated members, and ZIP64.
//
// No library fits. Debian has no static libzip. Its minizip 1.1 misreads ZIP64 sizes, refuses an
// empty archive, and seeks back as it writes, so it cannot write to a pipe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime_rt2/base/file.h"

namespace rt2 {

struct ZipMember {
  std::string name;
  std::shared_ptr<std::byte> data;  // 64-byte aligned.
  size_t size = 0;
};

// Throws Error(kInvalidInput) for a file that is damaged or no archive.
std::vector<ZipMember> ReadZip(std::span<const std::byte> archive);

class ZipWriter {
 public:
  explicit ZipWriter(const std::string& path) : file_(path) {}

  // The member's contents are `head` followed by `body`.
  void Add(const std::string& name, std::span<const std::byte> head,
           std::span<const std::byte> body);
  // Until now, an earlier file at the path is untouched.
  void Commit();

 private:
  AtomicFile file_;
  std::string directory_;
  uint64_t position_ = 0;
  uint64_t members_ = 0;
};

}  // namespace rt2
