#include "runtime_rt2/base/host.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "runtime_rt2/base/cgroup.h"
#include "runtime_rt2/base/error.h"

namespace rt2 {
namespace {

uint64_t MeasureMemory() {
  struct sysinfo machine = {};
  sysinfo(&machine);
  return BytesWithinLimit((uint64_t{machine.totalram} + machine.totalswap) * machine.mem_unit);
}

std::atomic<uint64_t> generation{1};
[[maybe_unused]] const int kForkHook = pthread_atfork(nullptr, nullptr, [] { ++generation; });

}  // namespace

int AffinityCpus() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0
             ? CPU_COUNT(&allowed)
             : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

int AvailableCpus() {
  return static_cast<int>(std::max<int64_t>(CpusWithinQuota(AffinityCpus()), 1));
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

// What lies past the last whole huge page would take a fault for every 4 KB in the first run. Much
// of it gets a huge page too, and else it is mapped in one call.
std::byte* AllocateWorkMemory(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20U;
  constexpr size_t kWorthAHugePage = size_t{512} << 10U;
  constexpr size_t kWorthACall = size_t{32} << 10U;
  const size_t tail = bytes % kHugePage;
  const bool rounds_up = tail >= kWorthAHugePage;
  std::byte* memory = AllocateHostMemory(rounds_up ? bytes - tail + kHugePage : bytes);
  // The last of several huge pages may be spare room that is never written.
  if (tail < kWorthACall || (rounds_up && bytes > kHugePage)) return memory;
  const auto start = reinterpret_cast<uintptr_t>(memory) + bytes - tail;
  const uintptr_t within_page = start % sysconf(_SC_PAGESIZE);
  madvise(reinterpret_cast<void*>(start - within_page), within_page + tail, MADV_POPULATE_WRITE);
  return memory;
}

std::shared_ptr<std::byte> SharedHostMemory(size_t bytes) {
  return {AllocateHostMemory(bytes), [](std::byte* memory) { std::free(memory); }};
}

void DiscardPages(std::byte* address, size_t bytes) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t lead = -reinterpret_cast<uintptr_t>(address) % page;
  if (bytes > lead) madvise(address + lead, (bytes - lead) / page * page, MADV_DONTNEED);
}

uint64_t ProcessGeneration() { return generation.load(std::memory_order_relaxed); }

}  // namespace rt2
