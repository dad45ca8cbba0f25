// The tensors that a session keeps between runs.
//
// Invariant: a run changes nothing that a later run could see until Commit. What it appends lies
// beyond the old length, what it replaces goes to a second block, and what it overwrites is saved.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime_rt2/device/device.h"
#include "runtime_rt2/executor/run_memory.h"
#include "runtime_rt2/executor/signature.h"
#include "runtime_rt2/executor/state_memory.h"

namespace rt2 {

class SessionState {
 public:
  // All three outlive it.
  SessionState(const fb::Plan& plan, const Signature& signature, Device& device);

  // These three are as for Session.
  int64_t length() const;
  void Rewind(int64_t length);
  void Reset();

  // Starts the states that no run has set, and lends them all to `memory`.
  void BeginRun(std::span<const TensorView> inputs, RunMemory& memory, Stream& stream);
  std::span<const int64_t> dims(size_t state) const { return entries_[state].dims; }
  // These three carry out a StateUpdate of the plan.
  void Replace(size_t state, std::span<const int64_t> dims, RunMemory& memory, Stream& stream);
  void Grow(size_t state, std::span<const int64_t> dims, RunMemory& memory, Stream& stream);
  void SaveRows(size_t state, std::vector<int64_t> places, RunMemory& memory, Stream& stream);
  // One of these ends a run, once the device has finished its work.
  void Commit();
  void RollBack();

 private:
  enum class Update : uint8_t { kNone, kInPlace, kReplaced };

  // A row is all that lies at one place along the state's axis.
  struct SavedRow {
    int64_t offset;
    std::vector<std::byte> contents;
  };

  struct Entry {
    const fb::State* source;
    bool is_set = false;  // If not, the next run starts it anew.
    std::vector<int64_t> dims;
    StateMemory memory;
    StateMemory next_memory;

    // Of the run in progress.
    Update update = Update::kNone;
    std::vector<int64_t> next_dims;
    std::vector<SavedRow> saved;

    int64_t BytesAt(std::span<const int64_t> shape) const;
    int64_t length() const { return is_set ? dims[source->axis()] : 0; }
  };

  void CheckBatch(const Entry& entry, std::span<const TensorView> inputs) const;

  const Signature& signature_;
  Device& device_;
  std::vector<Entry> entries_;
};

}  // namespace rt2
