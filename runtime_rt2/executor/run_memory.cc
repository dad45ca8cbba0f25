#include "runtime_rt2/executor/run_memory.h"

#include <algorithm>
#include <span>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/format/vectors.h"
#include "runtime_rt2/format/weight_table.h"

namespace rt2 {

RunMemory::RunMemory(const fb::Plan& plan, std::span<const std::byte> weights, Stream& stream,
                     bool stages, uint64_t limit)
    : stream_(stream),
      stages_(stages),
      limit_(static_cast<int64_t>(std::min<uint64_t>(limit, INT64_MAX / 4))),
      first_input_(kFirstWeight + OrEmpty(plan.weights()).size()),
      first_output_(first_input_ + OrEmpty(plan.inputs()).size()),
      first_state_(first_output_ + OrEmpty(plan.outputs()).size()),
      first_next_state_(first_state_ + OrEmpty(plan.states()).size()),
      first_work_(first_next_state_ + OrEmpty(plan.states()).size()),
      staged_outputs_(stages ? OrEmpty(plan.outputs()).size() : 0) {
  Slot next = first_work_;
  for (const fb::Buffer* buffer : OrEmpty(plan.buffers())) {
    const fb::BufferKind kind = buffer->kind();
    if (kind == fb::BufferKind::Input) slots_.push_back(first_input_ + buffer->index());
    if (kind == fb::BufferKind::Output) slots_.push_back(first_output_ + buffer->index());
    if (kind == fb::BufferKind::Weights) slots_.push_back(kFirstWeight + buffer->index());
    if (kind == fb::BufferKind::Work) slots_.push_back(next++);
    if (kind == fb::BufferKind::State) slots_.push_back(first_state_ + buffer->index());
    if (kind == fb::BufferKind::NextState) slots_.push_back(first_next_state_ + buffer->index());
  }
  regions_.resize(next);
  Slot slot = kFirstWeight;
  for (const fb::Weight* weight : OrEmpty(plan.weights())) {
    const std::span<const std::byte> bytes = WeightIn(weights, *weight);
    // The verifier has seen that no step writes to weights or inputs.
    regions_[slot++] = {const_cast<std::byte*>(bytes.data()), std::ssize(bytes)};
  }
}

RunMemory::~RunMemory() {
  for (Region& region : regions_) Release(region);
}

void RunMemory::BeginRun() {
  for (Region& region : std::span(regions_).subspan(first_input_)) region.size = 0;
  regions_[kScratch].size = 0;
  in_use_ = 0;
}

void RunMemory::BindInput(size_t input, const void* address, int64_t bytes) {
  const Slot slot = first_input_ + input;
  if (stages_) {
    Reserve(slot, bytes, false);
    if (bytes > 0) stream_.Copy(regions_[slot].address, address, bytes);
  } else {
    regions_[slot] = {static_cast<std::byte*>(const_cast<void*>(address)), bytes};
  }
}

void RunMemory::BindOutput(size_t output, void* address, int64_t bytes) {
  if (stages_) {
    Reserve(first_output_ + output, bytes, false);
    staged_outputs_[output] = address;
  } else {
    regions_[first_output_ + output] = {static_cast<std::byte*>(address), bytes};
  }
}

void RunMemory::EndRun() {
  for (size_t i = 0; i < staged_outputs_.size(); ++i) {
    const Region& region = regions_[first_output_ + i];
    if (region.size > 0) stream_.Copy(staged_outputs_[i], region.address, region.size);
  }
  stream_.Wait();
}

void RunMemory::Trim() {
  // Sizes that merely vary must not pay for page faults.
  constexpr int64_t kLeastBytes = 1 << 20, kLeastFactor = 16;
  if (stages_) return;
  for (Region& region : std::span(regions_).subspan(first_work_)) {
    const int64_t peak = std::exchange(region.peak, 0);
    region.touched = std::max(region.touched, peak);
    if (region.touched < kLeastBytes || region.touched / kLeastFactor < peak) continue;
    DiscardPages(region.address, region.capacity);
    region.touched = peak;
  }
}

void RunMemory::Charge(int64_t bytes) {
  if (bytes > limit_ - in_use_) {
    const bool has_state = first_next_state_ > first_state_;
    throw Error(Code::kOutOfMemory,
                "this run needs at least {} bytes of memory{}, and the limit is {}; {}use smaller "
                "inputs, or raise the limit (memory_limit or RT2_MEMORY_LIMIT) if there is room",
                static_cast<uint64_t>(in_use_) + bytes,
                has_state ? " with the session's state" : "", limit_,
                has_state ? "rewind or reset the session, " : "");
  }
  in_use_ += bytes;
}

void RunMemory::Reserve(Slot slot, int64_t bytes, bool keep) {
  Require(bytes >= 0, "buffer sizes that are not negative");
  Region& region = regions_[slot];
  Charge(bytes - region.size);
  if (bytes > region.capacity) Grow(region, bytes, keep);
  region.size = bytes;
  region.peak = std::max(region.peak, bytes);
}

void RunMemory::Swap(Slot first, Slot second) { std::swap(regions_[first], regions_[second]); }

void RunMemory::Grow(Region& region, int64_t bytes, bool keep) {
  // Spare room, so that a size that creeps up is not reallocated at every step.
  const int64_t roomy = region.capacity + region.capacity / (keep ? 1 : 4);
  const int64_t capacity = std::clamp(roomy, bytes, bytes + limit_ - in_use_);
  if (!keep) Release(region);
  if (allocated_ + capacity > limit_) {
    for (Region& other : regions_) {
      if (other.size == 0) Release(other);
    }
  }
  std::byte* address = stream_.Allocate(capacity);
  if (region.size > 0) stream_.Copy(address, region.address, region.size);
  Release(region);
  region = {address, 0, capacity};
  allocated_ += capacity;
}

void RunMemory::Release(Region& region) {
  if (region.capacity == 0) return;
  stream_.Free(region.address);
  allocated_ -= region.capacity;
  region = {};
}

}  // namespace rt2
