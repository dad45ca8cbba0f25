#pragma once

#include <acl/acl.h>

#include <memory>

#include "runtime_rt2/acl/stream.h"
#include "runtime_rt2/device/device.h"

namespace rt2::acl {

// What the program knows as device 0. An unchanged program cannot name it, so RT2_DEVICE does.
Device& ProgramDevice();

// Callers of both hold HandleMutex.
void RequireContext();
// NULL is the default stream of the current context.
const std::shared_ptr<Stream>& StreamOf(aclrtStream stream);

}  // namespace rt2::acl
