#include "runtime_rt2/device/cgroup.h"

#include <algorithm>
#include <fstream>
#include <vector>

#include "runtime_rt2/base/text.h"

namespace rt2 {
namespace {

// The folders whose limits bind this process: its own cgroup and every ancestor. `controller` is
// a name of cgroup v1, or "" for v2.
std::vector<std::string> CgroupFolders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream memberships(root + "/proc/self/cgroup");
  std::string id, controllers, path;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, path)) {
    if (("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    for (path += '/'; !path.empty();) {
      path.erase(std::min(path.rfind('/'), path.size() - 1));
      folders.push_back(Text("{}/sys/fs/cgroup/{}{}/", root, controller, path));
    }
  }
  return folders;
}

// 0 if the file is missing or says "max".
int64_t FirstNumberIn(const std::string& path) {
  int64_t number = 0;
  std::ifstream(path) >> number;
  return number;
}

}  // namespace

int64_t CpusWithinQuota(int64_t cpus, const std::string& root) {
  const auto apply = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) cpus = std::min(cpus, (quota + period - 1) / period);
  };
  for (const std::string& folder : CgroupFolders(root, "")) {
    int64_t quota = 0, period = 0;
    std::ifstream(folder + "cpu.max") >> quota >> period;
    apply(quota, period);
  }
  for (const std::string& folder : CgroupFolders(root, "cpu")) {
    apply(FirstNumberIn(folder + "cpu.cfs_quota_us"), FirstNumberIn(folder + "cpu.cfs_period_us"));
  }
  return cpus;
}

uint64_t BytesWithinLimit(uint64_t bytes, const std::string& root) {
  const auto apply = [&](int64_t limit) {
    if (limit > 0) bytes = std::min<uint64_t>(bytes, limit);
  };
  for (const std::string& folder : CgroupFolders(root, ""))
    apply(FirstNumberIn(folder + "memory.max"));
  for (const std::string& folder : CgroupFolders(root, "memory")) {
    apply(FirstNumberIn(folder + "memory.limit_in_bytes"));
  }
  return bytes;
}

}  // namespace rt2
