#include "runtime_rt2/executor/spare_outputs.h"

#include <atomic>

#include "runtime_rt2/base/host.h"

namespace rt2 {
namespace {

// The allocator itself keeps smaller blocks.
constexpr size_t kLeastBytes = size_t{128} << 10U;
constexpr size_t kMostBytes = size_t{256} << 20U;

}  // namespace

struct SpareOutputs::Block {
  std::shared_ptr<std::byte> memory;
  size_t bytes;
};

struct SpareOutputs::Slot {
  ~Slot() { delete block.load(); }

  std::atomic<Block*> block = nullptr;
};

SpareOutputs::SpareOutputs(size_t outputs) : slots_(new Slot[outputs]) {}

std::shared_ptr<std::byte> SpareOutputs::Allocate(size_t output, size_t bytes) const {
  if (bytes < kLeastBytes || bytes > kMostBytes) return SharedHostMemory(bytes);
  const std::shared_ptr<Slot> slot(slots_, slots_.get() + output);
  std::unique_ptr<Block> block(slot->block.exchange(nullptr));
  // A caller may keep its outputs, so none gets far more than it needs.
  if (!block || block->bytes < bytes || block->bytes > 2 * bytes) {
    // An output that has grown may do so again, as a cache of keys does with every token.
    const size_t room = block && block->bytes < bytes ? bytes + bytes / 8 : bytes;
    block.reset();
    block = std::make_unique<Block>(Block{SharedHostMemory(room), room});
  }
  Block* lent = block.release();
  return {lent->memory.get(), [lent, home = std::weak_ptr(slot)](std::byte* /*memory*/) {
            const std::shared_ptr<Slot> kept = home.lock();
            delete (kept ? kept->block.exchange(lent) : lent);
          }};
}

}  // namespace rt2
