#include "cache/remote/transport.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "cache/remote/folder_transport.h"
#include "cache/remote/http_transport.h"
#include "runtime_rt2/base/error.h"

namespace cache {
namespace {

using rt2::Code;
using rt2::Error;

constexpr std::string_view kFileScheme = "file://";
constexpr std::string_view kS3Scheme = "s3://";

bool IsUnreserved(char c) {
  return (c > 0 && std::isalnum(c) != 0) || c == '-' || c == '.' || c == '_' || c == '~';
}

bool IsName(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, IsUnreserved);
}

bool IsWeb(const std::string& url) {
  return (url.starts_with("http://") || url.starts_with("https://")) && !url.ends_with("://");
}

// These kinds of URL have no place for credentials.
bool IsBucketOrFolder(const std::string& url) {
  const size_t start = kS3Scheme.size();
  return (url.starts_with(kS3Scheme) && IsName(url.substr(start, url.find('/', start) - start))) ||
         (url.starts_with("file:///") && url != "file:///");
}

// S3 checks a signature against this form of the path.
std::string PercentEncoded(std::string_view path) {
  return rt2::Join(path, "", [](char c) {
    return IsUnreserved(c) || c == '/' ? std::string(1, c)
                                       : rt2::Text("%{:02X}", static_cast<uint8_t>(c));
  });
}

std::string PercentDecoded(std::string path) {
  for (size_t at = path.find('%'); at < path.size() - 2; at = path.find('%', at + 1)) {
    uint8_t byte = 0;
    const char* end = path.data() + at + 3;
    if (std::from_chars(end - 2, end, byte, 16).ptr == end && byte != 0) {
      path.replace(at, 3, 1, static_cast<char>(byte));
    }
  }
  return path;
}

std::string WithoutFinalSlashes(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  return url;
}

// A secret that came from a file often ends in a line break. One inside would start a new header.
std::string Setting(const char* variable, const char* fallback_variable = nullptr) {
  std::string value(rt2::Trim(rt2::Environment(variable)));
  if (value.find_first_of("\r\n") != std::string::npos) {
    throw Error(Code::kInvalidArgument, "{} holds a line break", variable);
  }
  return value.empty() && fallback_variable != nullptr ? Setting(fallback_variable) : value;
}

HttpEndpoint WebEndpoint(const std::string& url) {
  const size_t query = std::min(url.find_first_of("?#"), url.size());
  const std::string token = Setting("ATC_REMOTE_CACHE_TOKEN");
  return {.url = WithoutFinalSlashes(url.substr(0, query)),
          .query = url.substr(query),
          .token_header = token.empty() ? "" : "Authorization: Bearer " + token};
}

HttpEndpoint S3Endpoint(const std::string& bucket_and_prefix) {
  std::string region = Setting("AWS_REGION", "AWS_DEFAULT_REGION");
  if (region.empty()) region = "us-east-1";
  // It becomes part of the name of the host that gets the token.
  if (!IsName(region)) throw Error(Code::kInvalidArgument, "AWS_REGION is not a region's name");
  std::string server = Setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
  if (server.empty()) {
    server =
        rt2::Text("https://s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
  }
  if (!IsWeb(server)) {  // libcurl would guess plain HTTP.
    throw Error(Code::kInvalidArgument,
                "AWS_ENDPOINT_URL is '{}'; start it with https://, or http:// to go unencrypted",
                WithoutCredentials(server));
  }
  const std::string token = Setting("AWS_SESSION_TOKEN");
  HttpEndpoint endpoint{.url = WithoutFinalSlashes(server) + "/" +
                               PercentEncoded(WithoutFinalSlashes(bucket_and_prefix)),
                        .token_header = token.empty() ? "" : "x-amz-security-token: " + token,
                        .s3_region = region,
                        .user = Setting("AWS_ACCESS_KEY_ID"),
                        .password = Setting("AWS_SECRET_ACCESS_KEY")};
  if (endpoint.user.empty() != endpoint.password.empty()) {
    throw Error(Code::kInvalidArgument, "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  return endpoint;
}

}  // namespace

void CheckRemoteUrl(const std::string& url) {
  if (IsWeb(url) || IsBucketOrFolder(url)) return;
  throw Error(Code::kInvalidArgument,
              "--remote_cache is '{}'; use http://HOST/PATH, https://HOST/PATH, "
              "s3://BUCKET/PREFIX (with its keys in the environment) or file:///FOLDER",
              WithoutCredentials(url));
}

std::string WithoutCredentials(const std::string& url) {
  if (IsBucketOrFolder(url)) return url;
  const size_t scheme_end = url.find("://");
  const size_t start = scheme_end < url.find('@') ? scheme_end + 3 : 0;
  // From the last '@' to the first '?', as a password or token may hold either unescaped.
  const size_t host = std::max(start, url.rfind('@') + 1);
  const size_t query = url.find_first_of("?#");
  return url.substr(0, start) + (query < host ? "..." : url.substr(host, query - host));
}

Transport OpenTransport(const std::string& url, bool writable) {
  if (url.starts_with(kFileScheme)) {
    return FolderTransport{PercentDecoded(url.substr(kFileScheme.size())), writable};
  }
  return OpenHttpTransport(IsWeb(url) ? WebEndpoint(url)
                                      : S3Endpoint(url.substr(kS3Scheme.size())));
}

}  // namespace cache
