#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cache/remote/transport.h"

namespace cache {

struct HttpEndpoint {
  std::string url;
  std::vector<std::string> headers;
  std::string s3_region;  // If it is set, requests are signed as S3 wants.
  std::string user;       // If it is empty, netrc is asked.
  std::string password;
};

// GET and PUT. All its rounds together may keep a build waiting for 1.5 s, not counting the time
// in which bulky files flow.
std::unique_ptr<Transport> OpenHttpTransport(HttpEndpoint endpoint);

}  // namespace cache
