// Files on another machine, under the URL of --remote_cache.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cache/remote/time_budget.h"

namespace cache {

enum class Verb : uint8_t { kGet, kHead, kPut };

struct Request {
  Verb verb;
  std::string path;
  std::string_view upload;
  size_t max_bytes;  // Of the answer.
  bool bulky;
  std::optional<std::string> answer;  // Nothing for a file that is not there.
};

// Makes one round of requests, and fills in their answers. It throws if any fails for good.
using Transport = std::function<void(std::span<Request> requests, TimeBudget& budget)>;

void CheckRemoteUrl(const std::string& url);  // Throws Error(kInvalidArgument).
std::string WithoutCredentials(const std::string& url);
Transport OpenTransport(const std::string& url, bool writable);

}  // namespace cache
