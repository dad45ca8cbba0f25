#pragma once

#include <cstddef>
#include <memory>

namespace rt2::acl {

// Keeps `memory` until the program passes it to aclrtFree. The caller holds HandleMutex.
void* GiveToProgram(std::shared_ptr<std::byte> memory);

}  // namespace rt2::acl
