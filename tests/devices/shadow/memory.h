// Memory that the host cannot touch. An address lies in a mapping with no access rights, and stands
// for bytes that are kept elsewhere.
#pragma once

#include <cstddef>
#include <memory>

#include "runtime_rt2/base/integers.h"

namespace rt2::shadow {

std::shared_ptr<std::byte> AllocateDeviceMemory(size_t bytes);

bool IsOnDevice(const void* address);

// Where the bytes of a device address are. It ends the process unless all of `extent`, which counts
// from the address, lies in one allocation.
std::byte* Contents(const void* address, Range extent);

// For an address of either kind.
std::byte* ContentsOrHost(const void* address, size_t bytes);

}  // namespace rt2::shadow
