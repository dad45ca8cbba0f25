#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

struct HashKernels {
  uint64_t (*xxh3)(std::span<const std::byte> bytes);
};
RT2_DECLARE_PER_TARGET(HashKernels, kHashKernels)

}  // namespace rt2
