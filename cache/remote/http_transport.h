#pragma once

#include <string>

#include "cache/remote/transport.h"

namespace cache {

struct HttpEndpoint {
  std::string url;
  std::string query;  // It follows the file's path.
  std::string token_header;
  std::string s3_region;  // If it is set, requests are signed as S3 wants.
  std::string user;       // If it is empty, netrc is asked.
  std::string password;
};

// A round's requests run at once, and those that failed for a passing reason are sent again.
// Redirects are not followed, so credentials go to no other host.
Transport OpenHttpTransport(HttpEndpoint endpoint);

}  // namespace cache
