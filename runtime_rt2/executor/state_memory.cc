#include "runtime_rt2/executor/state_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/host.h"

namespace rt2 {
namespace {

// A process may have only so many mappings.
constexpr int64_t kSmallestMapping = 64 << 10;

}  // namespace

void StateMemory::Unmap::operator()(std::byte* address) const { munmap(address, bytes); }

void StateMemory::Reserve(Device& device, Stream& stream, int64_t bytes, int64_t kept) {
  if (bytes <= capacity_) return;
  const int64_t capacity = std::max(bytes, capacity_ + capacity_ / 2);
  stream.Wait();
  if (device.has_host_memory() && capacity >= kSmallestMapping) {
    Map(capacity, kept);
  } else {
    std::shared_ptr<std::byte> larger = device.Allocate(capacity);
    if (kept > 0) device.Copy(larger.get(), allocation_.get(), kept);
    allocation_ = std::move(larger);
  }
  capacity_ = capacity;
}

void StateMemory::Map(int64_t capacity, int64_t kept) {
  void* address = mapping_ ? mremap(mapping_.get(), capacity_, capacity, MREMAP_MAYMOVE)
                           : mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED)
    throw Error(Code::kOutOfMemory, "out of memory: the system refused {} bytes", capacity);
  const bool moved = mapping_.release() != nullptr;
  mapping_ = {static_cast<std::byte*>(address), Unmap{static_cast<size_t>(capacity)}};
  if (moved) return;
  if (kept > 0) std::memcpy(address, allocation_.get(), kept);
  // All layers' caches leave the heap at once, and nothing comes to fill their holes.
  DiscardPages(allocation_.get(), capacity_);
  allocation_.reset();
}

}  // namespace rt2
