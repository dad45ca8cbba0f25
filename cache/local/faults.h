// LMDB trusts its file, so a flipped byte can make it fault or abort.
#pragma once

#include <functional>

namespace cache {

// Throws Damaged if a fault jumps out of `body`, which must hold no resources and not throw.
// The process's own signal handlers are back in place afterwards, and get other threads' faults.
void CatchingFaults(const std::function<void()>& body);

}  // namespace cache
