#pragma once

#include <cstdint>
#include <exception>
#include <vector>

#include "runtime_rt2/acl/dataset.h"

namespace rt2::acl {

// The caller does not hold HandleMutex.
bool HasExceptionHook();

// Tells the program's callback, if it has one, of a run that failed. For use in the catch block of
// `failure`, without HandleMutex.
void CallExceptionHook(const std::exception& failure, uint32_t stream_id,
                       std::vector<TensorDesc> inputs, std::vector<TensorDesc> outputs);

}  // namespace rt2::acl
