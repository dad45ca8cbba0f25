#pragma once

#include <string>

#include "cache/remote/transport.h"

namespace cache {

// Files are only ever renamed into place, which is safe on a network file system. A child process
// makes every call, since a thread that is stuck on a dead mount can keep its process from ending.
struct FolderTransport {
  void operator()(std::span<Request> requests, TimeBudget& budget) const;

  std::string folder;
  bool writable;
};

}  // namespace cache
