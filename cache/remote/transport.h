// Files on another machine, under the URL of --remote_cache.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cache/remote/patience.h"

namespace cache {

class Transport {
 public:
  enum class Verb : uint8_t { kGet, kHead, kPut };
  struct Request {
    Verb verb;
    std::string path;
    std::string_view upload;
    size_t most_bytes;  // Of the answer.
    bool bulky;
  };
  using Answers = std::vector<std::optional<std::string>>;  // Nothing for a file that is not there.

  virtual ~Transport() = default;
  // One round. It throws if any request fails for good.
  virtual Answers Send(std::span<const Request> requests, Patience& patience) = 0;
};

void CheckRemoteUrl(const std::string& url);  // Throws Error(kInvalidArgument).
std::string WithoutCredentials(const std::string& url);
std::unique_ptr<Transport> OpenTransport(const std::string& url, bool writable);

}  // namespace cache
