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

}  // namespace rt2
