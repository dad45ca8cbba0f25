#include "runtime_rt2/threads/worker_scratch.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "runtime_rt2/base/host.h"

namespace rt2 {
namespace {

constexpr size_t kMaxKeptBytes = size_t{8} << 20U;

struct Block {
  std::byte* memory = nullptr;
  size_t bytes = 0;
};

// It needs no destructor, since a worker never ends.
thread_local Block block;

void Release() { std::free(std::exchange(block, {}).memory); }

}  // namespace

std::byte* WorkerScratch(size_t bytes) {
  if (bytes > block.bytes) {
    Release();
    // A first run meets larger and larger steps, and should not start again for each.
    const size_t roomy = std::max(bytes, std::bit_ceil(std::min(bytes, kMaxKeptBytes)));
    block = {AllocateWorkMemory(roomy), roomy};
  }
  return block.memory;
}

void TrimWorkerScratch() {
  if (block.bytes > kMaxKeptBytes) Release();
}

}  // namespace rt2
