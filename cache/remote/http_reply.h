// What a server's reply means, by the documents of HTTP and S3.
#pragma once

#include <curl/curl.h>

#include <string>
#include <string_view>

namespace cache {

struct HttpReply {
  CURLcode result = CURLE_OK;
  long status = 0;
  std::string body;
  bool is_s3 = false;
  bool is_signed = false;  // Whether the request was.

  bool IsWorthRetrying() const;
  // `has_served` is whether this remote has let us read any file.
  bool MeansAbsent(bool has_served) const;
  // With its remedy. It quotes nothing of the body but S3's error code, as the rest may echo
  // secrets.
  std::string Problem(std::string_view method) const;
};

}  // namespace cache
