// Facts about the machine and the process.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace rt2 {

// The CPUs in this thread's affinity mask.
int AffinityCpus();
// As many of those as the container's quota allows. It reads several files.
int AvailableCpus();

// The bytes of memory and swap of the machine, or the container's limit if that is less.
uint64_t AvailableMemory();

// 64-byte aligned, to be released with std::free. Throws Error(kOutOfMemory).
std::byte* AllocateHostMemory(size_t bytes);
// The same, for memory that is about to be written: its pages are made ready in bulk.
std::byte* AllocateWorkMemory(size_t bytes);
std::shared_ptr<std::byte> SharedHostMemory(size_t bytes);
// Gives the system the whole pages of a block, which lose their contents. Unlike free, this works
// wherever in the heap they lie.
void DiscardPages(std::byte* address, size_t bytes);

// Never 0, and greater in the child after each fork.
uint64_t ProcessGeneration();

// A lock that is free in the child after fork, whoever held it in the parent. It cannot block.
class ForkSafeLock {
 public:
  bool try_lock() {
    const uint64_t generation = ProcessGeneration();
    return held_in_.exchange(generation, std::memory_order_acquire) != generation;
  }
  void unlock() { held_in_.store(0, std::memory_order_release); }

 private:
  std::atomic<uint64_t> held_in_{0};
};

}  // namespace rt2
