// Whole-file input and output. Every failure is an Error(kIo) that names the file and the cause.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace rt2 {

class LeasedMapping;

// The contents that a regular file had when it was opened, whatever is done to it afterwards. A
// large file is mapped if a lease can guard it, and any other is read.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()};
  }

  // Null if the file was read.
  LeasedMapping* mapping() const { return mapping_.get(); }

  // If `bytes` lie in a mapped file, their pages stop counting as this process's memory until they
  // are read again. Any other memory is left alone.
  static void Release(std::span<const std::byte> bytes);

 private:
  std::unique_ptr<LeasedMapping> mapping_;
  std::shared_ptr<std::byte> copy_;
  std::span<const std::byte> bytes_;
};

// Fills `bytes`. If it cannot, errno has the cause, or 0 for a file that is too short.
bool ReadFromStart(int descriptor, std::span<std::byte> bytes);

// Writes beside `path` and renames on Commit, so that readers see the old file or the whole new
// one. Without Commit nothing is left behind. Missing folders are created.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path, unsigned mode = 0666);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  int descriptor() const { return descriptor_; }  // Until Commit.
  void Write(std::span<const std::byte> bytes);
  void Write(std::string_view text) { Write(std::as_bytes(std::span(text))); }
  void Commit();

 private:
  std::string path_;
  std::string temporary_;  // Empty once committed.
  int descriptor_ = -1;
  bool unnamed_ = false;
};

void WriteFileAtomically(const std::string& path, std::string_view contents);

}  // namespace rt2
