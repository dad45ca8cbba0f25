#pragma once

#include <string>
#include <utility>

#include "cache/remote/transport.h"

namespace cache {

// Files are only ever renamed into place, which is safe on a network file system. A child process
// makes every call, since a thread that is stuck on a dead mount can keep its process from ending.
class FolderTransport final : public Transport {
 public:
  FolderTransport(std::string folder, bool writable)
      : folder_(std::move(folder)), writable_(writable) {}

  Answers Send(std::span<const Request> requests, Patience& patience) override;

 private:
  std::string folder_;
  bool writable_;
};

}  // namespace cache
