// LMDB trusts its file, so a flipped byte can make it fault, abort or loop. These keep that from
// ending a build. Both throw Damaged if the body does not come back.
#pragma once

#include <functional>

#include "runtime_rt2/base/error.h"

namespace cache {

class Damaged : public rt2::Error {
 public:
  explicit Damaged(const std::string& cause) : Error(rt2::Code::kIo, "{}", cause) {}
};

// For calls that only read the map. A fault jumps out of `body`, which must hold no resources. The
// process's own signal handlers are back in place afterwards, and get other threads' faults.
void CatchingFaults(const std::function<void()>& body);

// Leaves the body of CatchingFaults as a fault would. It returns if there is none.
void AbandonCall();

// For writes, which copy pages by the sizes in their headers and so could trample the heap. `body`
// runs in a fork, and its errors are thrown again here.
void InChildProcess(unsigned most_cpu_seconds, const std::function<void()>& body);

}  // namespace cache
