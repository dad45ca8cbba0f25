#include "cache/system.h"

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
    : number_(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, mode)), error_(errno) {}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::string Descriptor::Read(size_t most_bytes) const {
  std::string bytes;
  std::array<char, 65536> buffer;
  while (bytes.size() < most_bytes) {
    const ssize_t count =
        read(number_, buffer.data(), std::min(buffer.size(), most_bytes - bytes.size()));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;  // Every reader checks what it got, so an error is a short file.
    bytes.append(buffer.data(), static_cast<size_t>(count));
  }
  return bytes;
}

bool Descriptor::Lock(int kind, int patience_ms) const {
  using std::chrono::milliseconds;
  using std::chrono::steady_clock;
  // flock has no time limit of its own, and the holder may have been stopped.
  const auto deadline = steady_clock::now() + milliseconds(patience_ms);
  while (flock(number_, kind | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(milliseconds(1));
  }
  return true;
}

std::optional<std::string> ReadFile(const std::string& path, size_t most_bytes) {
  const Descriptor file(path, O_RDONLY);
  if (file) return file.Read(most_bytes);
  if (file.error() != ENOENT) ThrowSystemError("read", path, file.error());
  return std::nullopt;
}

void ThrowSystemError(std::string_view action, const std::string& path, int cause) {
  throw rt2::Error(rt2::Code::kIo, "cannot {} '{}': {}", action, path,
                   std::generic_category().message(cause));
}

}  // namespace cache
