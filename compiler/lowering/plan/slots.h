// Sharing memory among tensors that are not alive at the same time. A slot is as large as the
// largest of its tensors, whatever their sizes turn out to be, so one assignment serves every
// shape.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace ge {

// The time for which one tensor needs memory.
struct LiveRange {
  size_t first;  // Both times are inclusive.
  size_t last;
  int64_t estimated_bytes;
  // Earlier ranges whose slot it may take over, if one's last time is its first.
  std::vector<size_t> may_overwrite;
};

// The slot of each range, numbered from 0 without gaps. `ranges` are sorted by `first`.
std::vector<size_t> AssignSlots(std::span<const LiveRange> ranges);

}  // namespace ge
