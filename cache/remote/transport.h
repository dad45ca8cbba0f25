// Files on another machine, under the URL of --remote_cache.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cache {

// A call is one round of concurrent requests. It throws if any fails.
class Transport {
 public:
  struct Download {
    std::string path;
    size_t most_bytes;
    bool bulky;  // It may take as long as its bytes keep coming.
  };
  struct Upload {
    std::string path;
    std::string_view bytes;
  };

  virtual ~Transport() = default;
  // Nothing for each file that is not there.
  virtual std::vector<std::optional<std::string>> Get(std::span<const Download> downloads) = 0;
  virtual void Put(std::span<const Upload> uploads) = 0;
};

void CheckRemoteUrl(const std::string& url);  // Throws Error(kInvalidArgument).
std::string WithoutCredentials(const std::string& url);
std::unique_ptr<Transport> OpenTransport(const std::string& url);

}  // namespace cache
