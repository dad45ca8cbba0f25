#include "runtime_rt2/base/standard_streams.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>

namespace rt2 {

void ReserveStandardStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);  // It takes the lowest free number.
  }
}

std::optional<int> DescriptorNamedBy(const std::string& path) {
  namespace fs = std::filesystem;
  constexpr int kMostLinks = 40;  // As in Linux.
  std::error_code problem;
  fs::path link = path;
  for (int count = 0; count < kMostLinks && fs::is_symlink(link, problem); ++count) {
    if (fs::equivalent(link.parent_path(), "/proc/self/fd", problem))
      return std::stoi(link.filename());
    link = link.parent_path() / fs::read_symlink(link, problem);
  }
  return std::nullopt;
}

}  // namespace rt2
