// The buffers of one run. Work buffers keep their memory from run to run, so a repeated shape
// allocates nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime_rt2/device/device.h"
#include "runtime_rt2/format/plan_generated.h"

namespace rt2 {

class RunMemory {
 public:
  // A buffer's place in this table. Plan buffers that name the same input or output share one.
  using Slot = uint32_t;
  // Its address is always null.
  static constexpr Slot kNowhere = 0;
  static constexpr Slot kScratch = 1;

  // With `stages`, inputs and outputs have copies in the stream's own memory.
  RunMemory(const fb::Plan& plan, std::span<const std::byte> weights, Stream& stream, bool stages,
            uint64_t limit);
  RunMemory(const RunMemory&) = delete;
  RunMemory& operator=(const RunMemory&) = delete;
  ~RunMemory();

  Slot SlotOf(uint32_t buffer) const { return slots_[buffer]; }
  std::byte* address(Slot slot) const { return regions_[slot].address; }
  int64_t size(Slot slot) const { return regions_[slot].size; }
  bool is_weight(Slot slot) const { return slot >= kFirstWeight && slot < first_input_; }

  // Empties every buffer but the weights.
  void BeginRun();
  void BindInput(size_t input, const void* address, int64_t bytes);
  void BindOutput(size_t output, void* address, int64_t bytes);
  // The session's memory, which is the stream's kind already and has been charged.
  void BindState(size_t state, std::byte* address, int64_t bytes) {
    regions_[first_state_ + state] = {address, bytes};
  }
  void BindNextState(size_t state, std::byte* address, int64_t bytes) {
    regions_[first_next_state_ + state] = {address, bytes};
  }
  // Completes the outputs.
  void EndRun();
  // After a run, gives the system back the pages of buffers that were far larger in an earlier one.
  void Trim();
  // Counts memory that someone else is about to allocate against the limit.
  void Charge(int64_t bytes);

  void Reserve(Slot slot, int64_t bytes, bool keep);
  // How many of `threads` could have the scratch memory that is reserved, and keep to the limit.
  int64_t ScratchCopiesThatFit(int threads) const {
    const int64_t room = limit_ - in_use_;
    int64_t others = 0;
    const bool fit =
        !__builtin_mul_overflow(size(kScratch), threads - 1, &others) && others <= room;
    return fit ? threads : 1 + room / size(kScratch);
  }
  void Swap(Slot first, Slot second);

 private:
  static constexpr Slot kFirstWeight = 2;

  struct Region {
    std::byte* address = nullptr;
    int64_t size = 0;
    int64_t capacity = 0;  // 0 for memory that is only borrowed.
    int64_t peak = 0;      // The largest size in this run,
    int64_t touched = 0;   // and in those before it, since it was last trimmed.
  };

  void Grow(Region& region, int64_t bytes, bool keep);
  void Release(Region& region);

  Stream& stream_;
  bool stages_;
  int64_t limit_;
  Slot first_input_;
  Slot first_output_;
  Slot first_state_;
  Slot first_next_state_;
  Slot first_work_;
  std::vector<Slot> slots_;
  std::vector<Region> regions_;
  std::vector<void*> staged_outputs_;  // Where the caller wants each.
  int64_t in_use_ = 0;                 // The sizes of outputs, state, work buffers and scratch.
  int64_t allocated_ = 0;              // The capacities.
};

}  // namespace rt2
