#include "runtime_rt2/device/host.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "runtime_rt2/base/error.h"

namespace rt2 {
namespace {

// The folders whose limits bind this process: its own cgroup and every ancestor. `controller` is
// a name of cgroup v1, or "" for v2.
std::vector<std::string> CgroupFolders(const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream memberships("/proc/self/cgroup");
  std::string id, controllers, path;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, path)) {
    if (("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    for (path += '/'; !path.empty();) {
      path.erase(std::min(path.rfind('/'), path.size() - 1));
      folders.push_back("/sys/fs/cgroup/" + controller + path + "/");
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

int64_t CpusWithinQuota(int64_t cpus) {
  const auto apply = [&](int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) cpus = std::min(cpus, (quota + period - 1) / period);
  };
  for (const std::string& folder : CgroupFolders("")) {
    int64_t quota = 0, period = 0;
    std::ifstream(folder + "cpu.max") >> quota >> period;
    apply(quota, period);
  }
  for (const std::string& folder : CgroupFolders("cpu")) {
    apply(FirstNumberIn(folder + "cpu.cfs_quota_us"), FirstNumberIn(folder + "cpu.cfs_period_us"));
  }
  return cpus;
}

uint64_t MeasureMemory() {
  struct sysinfo machine = {};
  sysinfo(&machine);
  uint64_t bytes = (uint64_t{machine.totalram} + machine.totalswap) * machine.mem_unit;
  const auto apply = [&](int64_t limit) {
    if (limit > 0) bytes = std::min<uint64_t>(bytes, limit);
  };
  for (const std::string& folder : CgroupFolders("")) apply(FirstNumberIn(folder + "memory.max"));
  for (const std::string& folder : CgroupFolders("memory")) {
    apply(FirstNumberIn(folder + "memory.limit_in_bytes"));
  }
  return bytes;
}

std::atomic<uint64_t> generation{1};
[[maybe_unused]] const int kForkHook = pthread_atfork(nullptr, nullptr, [] { ++generation; });

}  // namespace

int AvailableCpus() {
  cpu_set_t allowed;
  const int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::max<int64_t>(CpusWithinQuota(cpus), 1));
}

uint64_t AvailableMemory() {
  static const uint64_t bytes = MeasureMemory();
  return bytes;
}

std::byte* AllocateHostMemory(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20U;
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : 64, std::max<size_t>(bytes, 1)) != 0) {
    throw Error(Code::kOutOfMemory, "out of memory: the system refused {} bytes", bytes);
  }
  // Huge pages spare the first run most of its page faults, and later runs their TLB misses.
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(memory);
}

std::shared_ptr<std::byte> SharedHostMemory(size_t bytes) {
  return {AllocateHostMemory(bytes), [](std::byte* memory) { std::free(memory); }};
}

uint64_t ProcessGeneration() { return generation.load(std::memory_order_relaxed); }

}  // namespace rt2
