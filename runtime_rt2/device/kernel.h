// What a device implements for each kind of step.
//
// A kernel belongs to one run at a time, so it may keep state. It is made when its step first
// runs, prepared whenever the step's shapes or arguments change, and run any number of times.
//
// The executor has checked that each view lies inside its buffer, is aligned for its type and
// keeps to format/limits.h. All else comes from a file that is not trusted: the kernel checks the
// number, types, dims and strides of its operands, and its own parameters, with Require.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime_rt2/base/data_type.h"

namespace rt2 {

class ThreadPool;

struct Operand {
  DataType dtype = DataType::kUndefined;
  std::span<const int64_t> dims;
  std::span<const int64_t> strides;  // In elements.

  bool present() const { return dtype != DataType::kUndefined; }
  size_t rank() const { return dims.size(); }
  int64_t ElementCount() const;
  // Row-major with no gaps. The stride of an axis of size 1 does not matter.
  bool IsDense() const;
};

// Its spans stay valid until the next Prepare.
struct StepShapes {
  std::span<const Operand> inputs;
  std::span<const Operand> outputs;
  std::span<const int64_t> arguments;
  int threads = 1;  // ThreadPool::size() of the pool that Run will get.
};

// Addresses change from run to run. Each points at its operand's element (0, 0, ...), and is null
// for an operand that is absent or empty.
struct StepData {
  const std::byte* const* inputs;
  std::byte* const* outputs;
  std::byte* scratch;  // 64-byte aligned, and shared with the other steps.
  ThreadPool& pool;
  size_t scratch_bytes;  // The most that any of those steps asked for.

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

  // Returns the bytes of scratch memory that Run needs. Operands may be empty.
  virtual size_t Prepare(const StepShapes& shapes) = 0;
  // Allocates nothing, and throws only for a bad value in a tensor, such as an index.
  virtual void Run(const StepData& data) = 0;

  // Whether Run, as prepared, only queues work on its stream: see Stream::Replay.
  virtual bool replayable() const { return false; }

  // For the profile.
  virtual std::string_view name() const = 0;
  virtual double flops() const { return 0; }
};

// Throws Error(kCorruptModel): the plan breaks the rule `expectation`.
[[noreturn]] void RejectPlan(std::string_view expectation);

inline void Require(bool holds, std::string_view expectation) {
  if (!holds) RejectPlan(expectation);
}

// Requires exactly so many operands, all of them present.
void RequireOperands(const StepShapes& shapes, size_t inputs, size_t outputs);
bool SameDims(const Operand& a, const Operand& b);

}  // namespace rt2
