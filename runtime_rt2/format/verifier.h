#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime_rt2/format/plan_generated.h"

namespace rt2 {

// A plan whose structure can be trusted: every index of a register, buffer, block, check, input or
// output is in range, types and ranks are valid, each weight lies within the section, no step
// writes a read-only buffer, and the blocks form a tree. What depends on the values of registers is
// checked as it is computed.
struct VerifiedPlan {
  const fb::Plan* plan = nullptr;
  std::vector<uint32_t> variables;  // The registers that something writes, in rising order.
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> storage;  // Of those, unless they are the caller's.
};

// Throws Error(kCorruptModel), or Error(kLimitExceeded).
VerifiedPlan VerifyPlan(std::span<const std::byte> bytes, uint64_t weight_bytes);

// The first half of that: the plan's tables can be read, whatever they say.
const fb::Plan& VerifyFlatBuffer(std::span<const std::byte> bytes);

}  // namespace rt2
