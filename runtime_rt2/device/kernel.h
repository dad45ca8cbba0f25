// What a device implements for each kind of step.
//
// A kernel belongs to one run at a time, so it may keep state. It is made when its step first
// runs, prepared whenever the step's shapes or arguments change, and run any number of times.
//
// The executor has checked that each view lies inside its buffer, is aligned for its type and
// keeps to format/limits.h, and that the step keeps its contract in contracts/steps.h. So a kernel
// checks only the limits of its own device, and the values in tensors that it uses as indices.
#pragma once

#include <cstddef>
#include <string_view>

#include "runtime_rt2/contracts/operand.h"
#include "runtime_rt2/format/require.h"

namespace rt2 {

class ThreadPool;

// Addresses change from run to run. Each points at its operand's element (0, 0, ...), and is null
// for an operand that is absent or empty.
struct StepData {
  const std::byte* const* inputs;
  std::byte* const* outputs;
  std::byte* scratch;  // The calling thread's: 64-byte aligned, and shared with the other steps.
  ThreadPool& pool;
  size_t scratch_bytes;  // What Prepare returned.

  // For use within a task, by that worker. Any but the caller's is lost at the end of the job.
  std::byte* ScratchOf(int worker) const;

  template <class T>
  const T* input(size_t index) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }
  template <class T>
  T* output(size_t index) const {
    return reinterpret_cast<T*>(outputs[index]);
  }
};

class Kernel {
 public:
  virtual ~Kernel() = default;

  // Returns the bytes of scratch memory that each thread of Run needs. Operands may be empty.
  virtual size_t Prepare(const StepShapes& shapes) = 0;
  // Allocates nothing, and throws only for a bad value in a tensor, such as an index.
  virtual void Run(const StepData& data) = 0;

  // Whether Run, as prepared, only queues work on its stream: see Stream::Replay.
  virtual bool replayable() const { return false; }

  // For the profile.
  virtual std::string_view name() const = 0;
  virtual double flops() const { return 0; }
};

}  // namespace rt2
