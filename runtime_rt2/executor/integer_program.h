#pragma once

#include <cstdint>
#include <span>

#include "runtime_rt2/format/plan_generated.h"

namespace rt2 {

// Runs a segment of a verified plan. An overflow or a failed check is an Error(kInvalidInput).
void RunIntegerProgram(const fb::Plan& plan, const fb::Segment& segment,
                       std::span<int64_t> registers);

}  // namespace rt2
