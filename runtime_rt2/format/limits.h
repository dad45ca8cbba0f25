// What the runtime refuses. docs/deployment.md lists these for users.
#pragma once

#include <cstddef>
#include <cstdint>

namespace rt2 {

inline constexpr size_t kMaxRank = 16;
inline constexpr int kMaxBlockNesting = 64;
inline constexpr uint64_t kMaxFileBytes = uint64_t{1} << 40U;
inline constexpr uint64_t kMaxPlanBytes = uint64_t{1} << 30U;
// Of one view, broadcast axes included, and with empty axes counted as 1. Products of a view's
// dims, strides and element size therefore never overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 48U;
// Of a view that a step indexes into, which repeats the whole table for each index. Kernels
// multiply only the dims before the indexed axes, and those are another operand's too.
inline constexpr int64_t kMaxIndexedElements = int64_t{1} << 62U;

}  // namespace rt2
