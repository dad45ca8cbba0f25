#include "cache/base/system.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

namespace cache {

const char* CauseOf(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
}

Descriptor::Descriptor(const std::string& path, int flags, unsigned mode)
    : number_(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, mode)) {}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

bool Descriptor::ReadPieces(size_t max_bytes, const OnPiece& take) const {
  std::array<char, kLargestPiece> piece;
  for (ssize_t count = 1; count > 0; max_bytes -= count) {
    count = TEMP_FAILURE_RETRY(read(number_, piece.data(), std::min(piece.size(), max_bytes)));
    if (count < 0) return false;
    take({piece.data(), static_cast<size_t>(count)});
  }
  return true;
}

std::string Descriptor::Read(size_t max_bytes) const {
  std::string bytes;
  ReadPieces(max_bytes, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

bool Descriptor::Lock(int kind, int timeout_ms) const {
  using std::chrono::milliseconds;
  using std::chrono::steady_clock;
  // flock has no time limit of its own, and the holder may have been stopped.
  const auto deadline = steady_clock::now() + milliseconds(timeout_ms);
  while (flock(number_, kind | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(milliseconds(1));
  }
  return true;
}

void ThrowSystemError(std::string_view action, const std::string& path, int cause) {
  throw rt2::Error(rt2::Code::kIo, "cannot {} '{}': {}", action, path,
                   std::generic_category().message(cause));
}

}  // namespace cache
