#include "runtime_rt2/base/file_room.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstddef>
#include <stop_token>
#include <system_error>

namespace rt2 {
namespace {

constexpr uint64_t kHugePage = uint64_t{2} << 20U;
constexpr uint64_t kLeastBytes = uint64_t{32} << 20U;

// Reading reserved space fills the page cache with zeros, and touches no disk.
void CacheSecondHalf(const std::stop_token& stop, int descriptor, uint64_t bytes) {
  void* mapping = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor, 0);
  if (mapping == MAP_FAILED) return;
  madvise(mapping, bytes, MADV_HUGEPAGE);
  madvise(mapping, bytes, MADV_RANDOM);
  const uint64_t pages = bytes / kHugePage;
  for (uint64_t page = pages; page-- > pages / 2 && !stop.stop_requested();) {
    std::byte* start = static_cast<std::byte*>(mapping) + page * kHugePage;
    if (madvise(start, kHugePage, MADV_POPULATE_READ) != 0) break;
    madvise(start, kHugePage, MADV_DONTNEED);
  }
  munmap(mapping, bytes);
}

}  // namespace

std::jthread MakeRoomInFile(int descriptor, uint64_t bytes) {
  // What fails here for a lasting reason is reported by the writes.
  if (bytes < kLeastBytes || fallocate(descriptor, 0, 0, static_cast<off_t>(bytes)) != 0) return {};
  try {
    return std::jthread(CacheSecondHalf, descriptor, bytes);
  } catch (const std::system_error&) {
    return {};  // The system allows no more threads.
  }
}

}  // namespace rt2
