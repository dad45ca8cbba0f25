#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime_rt2/format/plan_generated.h"

namespace rt2 {

// A plan whose structure can be trusted: every index of a register, buffer, block, check, input or
// output is in range, types and ranks are valid, no step writes a read-only buffer, and the blocks
// form a tree. What depends on the values of registers is checked as it is computed.
struct VerifiedPlan {
  const fb::Plan* plan = nullptr;
  std::vector<uint32_t> variables;  // The registers that something writes, in rising order.
};

// Throws Error(kCorruptModel), or Error(kLimitExceeded).
VerifiedPlan VerifyPlan(std::span<const std::byte> bytes);

}  // namespace rt2
