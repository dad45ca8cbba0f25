// The few system calls that several parts of the cache share.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "runtime_rt2/base/error.h"

namespace cache {

// A store's own bytes prove that it is not as it was written. Nothing else may discard one.
class Damaged : public rt2::Error {
 public:
  explicit Damaged(std::string_view cause) : Error(rt2::Code::kIo, "{}", cause) {}
};

const char* CauseOf(const std::exception& error);  // In words, also for std::bad_alloc.

inline constexpr size_t kLargestPiece = 65536;
using OnPiece = std::function<void(std::string_view piece)>;

// An open file, or the failure to open one; errno then has the cause.
class Descriptor {
 public:
  // Never waits for the other end of a pipe, and is not inherited by programs.
  Descriptor(const std::string& path, int flags, unsigned mode = 0);
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

  // Reads to the end or to the limit; the last piece is empty. False, with errno set, if it fails.
  bool ReadPieces(size_t max_bytes, const OnPiece& take) const;
  // Every reader checks what it got, so an error is a short file.
  std::string Read(size_t max_bytes) const;
  // Takes flock's LOCK_SH or LOCK_EX until it is closed. False if that takes too long.
  bool Lock(int kind, int timeout_ms) const;

 private:
  int number_;
};

[[noreturn]] void ThrowSystemError(std::string_view action, const std::string& path, int cause);

}  // namespace cache
