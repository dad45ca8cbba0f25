#include "tests/devices/shadow/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/host.h"

namespace rt2::shadow {
namespace {

struct Allocation {
  std::shared_ptr<std::byte> contents;
  int64_t bytes;
};

struct Table {
  std::mutex mutex;
  std::map<uintptr_t, Allocation> allocations;
};

// Never destroyed, since tensors may be freed while the process exits.
Table& TheTable() {
  static Table& table = *new Table();
  return table;
}

struct Location {
  std::byte* contents;
  Range room;  // The allocation, counted from the address.
};

std::optional<Location> Find(const void* address) {
  Table& table = TheTable();
  const std::scoped_lock lock(table.mutex);
  auto found = table.allocations.upper_bound(reinterpret_cast<uintptr_t>(address));
  if (found == table.allocations.begin()) return {};
  const auto& [start, allocation] = *--found;
  const auto offset = static_cast<int64_t>(reinterpret_cast<uintptr_t>(address) - start);
  if (offset >= allocation.bytes) return {};
  return Location{allocation.contents.get() + offset, {-offset, allocation.bytes - offset}};
}

}  // namespace

std::shared_ptr<std::byte> AllocateDeviceMemory(size_t bytes) {
  constexpr size_t kMaxPoisonedBytes = size_t{1} << 20U;
  bytes = std::max<size_t>(bytes, 1);
  std::shared_ptr<std::byte> contents = SharedHostMemory(bytes);
  // As floats these bytes are NaN, so reading what was never written shows.
  std::memset(contents.get(), 0xFF, std::min(bytes, kMaxPoisonedBytes));
  void* address = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw Error(Code::kOutOfMemory, "the shadow device is out of memory");
  {
    const std::scoped_lock lock(TheTable().mutex);
    TheTable().allocations[reinterpret_cast<uintptr_t>(address)] = {std::move(contents),
                                                                    static_cast<int64_t>(bytes)};
  }
  return {static_cast<std::byte*>(address), [bytes](std::byte* unused) {
            const std::scoped_lock lock(TheTable().mutex);
            TheTable().allocations.erase(reinterpret_cast<uintptr_t>(unused));
            munmap(unused, bytes);
          }};
}

bool IsOnDevice(const void* address) { return Find(address).has_value(); }

std::byte* Contents(const void* address, Range extent) {
  const std::optional<Location> location = Find(address);
  if (!location || extent.begin < location->room.begin || extent.end > location->room.end) {
    std::fputs("the shadow device was sent beyond its memory\n", stderr);
    std::abort();
  }
  return location->contents;
}

std::byte* ContentsOrHost(const void* address, size_t bytes) {
  return IsOnDevice(address) ? Contents(address, {0, static_cast<int64_t>(bytes)})
                             : static_cast<std::byte*>(const_cast<void*>(address));
}

}  // namespace rt2::shadow
