#pragma once

#include <cstdint>

#include "runtime_rt2/base/error.h"

namespace rt2 {

inline Error IndexError(int64_t index, int64_t size) {
  return Error(Code::kInvalidInput, "index {} is out of range for an axis of size {}", index, size);
}

}  // namespace rt2
