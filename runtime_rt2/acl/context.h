#pragma once

#include <acl/acl.h>

#include <memory>

#include "runtime_rt2/acl/stream.h"

namespace rt2::acl {

// Callers of both hold HandleMutex.
void RequireContext();
// NULL is the default stream of the current context.
const std::shared_ptr<Stream>& StreamOf(aclrtStream stream);

}  // namespace rt2::acl
