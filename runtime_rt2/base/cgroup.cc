#include "runtime_rt2/base/cgroup.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>
#include <vector>

namespace rt2 {
namespace {

// Empty if the file is missing. Setting up C++'s streams would take longer than loading a small
// model.
std::string ReadText(const std::string& path) {
  std::string text;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  std::array<char, 512> piece;
  // Each of these files is one record to the kernel, so a short read is the last.
  for (ssize_t count = std::ssize(piece); count == std::ssize(piece);) {
    count = read(file, piece.data(), piece.size());
    if (count > 0) text.append(piece.data(), count);
  }
  close(file);
  return text;
}

// Removes and returns what comes before `separator`.
std::string_view TakeField(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return field;
}

// 0 for anything else, such as "max".
int64_t NumberIn(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

int64_t FirstNumberIn(const std::string& path) { return NumberIn(ReadText(path)); }

// In lines of a name, blanks and a number. 0 if there is no such line.
int64_t NumberNamed(std::string_view name, std::string_view lines) {
  while (!lines.empty()) {
    std::string_view line = TakeField(lines, '\n');
    if (TakeField(line, ' ') == name)
      return NumberIn(line.substr(std::min(line.find_first_not_of(' '), line.size())));
  }
  return 0;
}

// The folders whose limits bind this process: its own cgroup and every ancestor. `controller` is
// a name of cgroup v1, or "" for v2.
std::vector<std::string> CgroupFolders(const std::string& root, std::string_view memberships,
                                       const std::string& controller) {
  const std::string top = root + "/sys/fs/cgroup/" + controller;
  const std::string listed = "," + controller + ",";
  std::vector<std::string> folders;
  while (!memberships.empty()) {
    std::string_view line = TakeField(memberships, '\n');
    TakeField(line, ':');
    if (("," + std::string(TakeField(line, ':')) + ",").find(listed) == std::string::npos) continue;
    if (line == "/") line = "";
    for (std::string path = std::string(line) + '/'; !path.empty();) {
      path.erase(std::min(path.rfind('/'), path.size() - 1));
      folders.push_back(top + path + '/');
    }
  }
  return folders;
}

}  // namespace

int64_t CpusWithinQuota(int64_t cpus, const std::string& root) {
  const std::string memberships = ReadText(root + "/proc/self/cgroup");
  const auto apply = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) cpus = std::min(cpus, (quota + period - 1) / period);
  };
  for (const std::string& folder : CgroupFolders(root, memberships, "")) {
    const std::string text = ReadText(folder + "cpu.max");
    std::string_view period = text;
    const std::string_view quota = TakeField(period, ' ');
    apply(NumberIn(quota), NumberIn(period));
  }
  for (const std::string& folder : CgroupFolders(root, memberships, "cpu")) {
    const int64_t quota = FirstNumberIn(folder + "cpu.cfs_quota_us");
    if (quota > 0) apply(quota, FirstNumberIn(folder + "cpu.cfs_period_us"));
  }
  return cpus;
}

uint64_t BytesWithinLimit(uint64_t bytes, const std::string& root) {
  const std::string memberships = ReadText(root + "/proc/self/cgroup");
  const auto apply = [&](int64_t limit) {
    if (limit > 0) bytes = std::min<uint64_t>(bytes, limit);
  };
  for (const std::string& folder : CgroupFolders(root, memberships, ""))
    apply(FirstNumberIn(folder + "memory.max"));
  for (const std::string& folder : CgroupFolders(root, memberships, "memory")) {
    apply(FirstNumberIn(folder + "memory.limit_in_bytes"));
  }
  return bytes;
}

uint64_t FreeBytes(const std::string& root) {
  const std::string machine = ReadText(root + "/proc/meminfo");
  const std::string memberships = ReadText(root + "/proc/self/cgroup");
  int64_t bytes =
      (NumberNamed("MemAvailable:", machine) + NumberNamed("SwapFree:", machine)) * 1024;
  const auto apply = [&](const std::string& folder, const char* limit_file, const char* used) {
    if (const int64_t limit = FirstNumberIn(folder + limit_file); limit > 0)
      bytes = std::min(bytes, limit - NumberNamed(used, ReadText(folder + "memory.stat")));
  };
  for (const std::string& folder : CgroupFolders(root, memberships, ""))
    apply(folder, "memory.max", "anon");
  for (const std::string& folder : CgroupFolders(root, memberships, "memory"))
    apply(folder, "memory.limit_in_bytes", "total_rss");
  return std::max<int64_t>(bytes, 0);
}

}  // namespace rt2
