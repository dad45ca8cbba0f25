// Memory for a model's outputs on the host. The allocator hands a large block back to the system
// when it is freed, and faulting its pages in again can take longer than a run. So the block of
// each output that was freed last is kept for the next run, for as long as the model is loaded.
#pragma once

#include <cstddef>
#include <memory>

namespace rt2 {

// Any thread may use it. It takes no lock, so fork cannot leave one held.
class SpareOutputs {
 public:
  explicit SpareOutputs(size_t outputs);

  // The memory may outlive this.
  std::shared_ptr<std::byte> Allocate(size_t output, size_t bytes) const;

 private:
  struct Block;
  struct Slot;

  std::shared_ptr<Slot[]> slots_;
};

}  // namespace rt2
