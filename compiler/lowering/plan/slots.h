// Sharing memory among tensors that are not alive at the same time. A slot is as large as the
// largest of its tenants, whatever their sizes turn out to be, so one assignment serves every
// shape.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace ge {

struct Tenant {
  size_t first;  // Both times are inclusive.
  size_t last;
  int64_t estimated_bytes;
  // Earlier tenants whose slot it may take over, if one's last time is its first.
  std::vector<size_t> may_overwrite;
};

// The slot of each tenant, numbered from 0 without gaps. `tenants` are sorted by `first`.
std::vector<size_t> AssignSlots(std::span<const Tenant> tenants);

}  // namespace ge
