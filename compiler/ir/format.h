#pragma once

#include <cstdint>

namespace ge {

// The meaning of a tensor's axes, numbered as in GE. Only convolution filters depend on it.
enum class Format : uint8_t {
  kNchw = 0,
  kNhwc = 1,
  kNd = 2,
  kNc1hwc0 = 3,
  kFractalZ = 4,
  kHwcn = 16,
  kNdhwc = 27,
  kFractalNz = 29,
  kNcdhw = 30,
  kReserved = 40,
  kNcl = 47,
};

}  // namespace ge
