// Checks a step against its contract in steps.h. The executor does so before a device sees the
// step, and the compiler as it adds the step to a plan.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "runtime_rt2/contracts/operand.h"
#include "runtime_rt2/contracts/port.h"

namespace rt2 {

namespace fb {
enum class Op : uint8_t;
}

// A breach throws Error(kCorruptModel). Its message says only what was expected, of which operand
// and step, since the remedy depends on who made the step.
class Contract {
 public:
  // `table` is the step's op, which must outlive this. Rejects a plan with an unknown step.
  Contract(fb::Op type, const void* table);

  std::string_view name() const { return name_; }
  std::span<const contract::Port> ports() const;

  // The number, types, encodings and ranks of the operands. It reads no size, so once is enough.
  void CheckTypes(const StepShapes& shapes) const;
  // All the rest, for shapes that have passed CheckTypes and keep to format/limits.h. Sizes that a
  // valid plan may come to, but that the step cannot take, throw errors of other codes.
  void CheckSizes(const StepShapes& shapes) const;

  struct Definition;

 private:
  std::string_view name_;
  const Definition* definition_ = nullptr;
  const void* table_;
};

}  // namespace rt2
