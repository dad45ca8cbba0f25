#include "cache/remote/transport.h"

#include <utility>

#include "cache/remote/http_transport.h"
#include "cache/system.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"

namespace cache {
namespace {

constexpr std::string_view kFileScheme = "file://";
constexpr std::string_view kS3Scheme = "s3://";

// Files are only ever renamed into place, which is safe on a network file system.
class FolderTransport final : public Transport {
 public:
  explicit FolderTransport(std::string folder) : folder_(std::move(folder)) {}

  std::vector<std::optional<std::string>> Get(std::span<const Download> downloads) override {
    std::vector<std::optional<std::string>> files;
    for (const Download& download : downloads) {
      files.push_back(ReadFile(folder_ + "/" + download.path, download.most_bytes));
    }
    return files;
  }

  void Put(std::span<const Upload> uploads) override {
    for (const Upload& upload : uploads) {
      rt2::WriteFileAtomically(folder_ + "/" + upload.path, upload.bytes);
    }
  }

 private:
  std::string folder_;
};

std::string WithoutFinalSlashes(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  return url;
}

std::string FirstOf(const char* variable, const char* other_variable) {
  const std::string value = rt2::Environment(variable);
  return value.empty() ? rt2::Environment(other_variable) : value;
}

// A line break in the value would start a header of its own.
void AddHeaderFrom(const char* variable, std::string_view start, HttpEndpoint& endpoint) {
  const std::string value = rt2::Environment(variable);
  if (value.find_first_of("\r\n") != std::string::npos) {
    throw rt2::Error(rt2::Code::kInvalidArgument, "{} holds a line break", variable);
  }
  if (!value.empty()) endpoint.headers.push_back(std::string(start) + value);
}

HttpEndpoint WebEndpoint(const std::string& url) {
  HttpEndpoint endpoint{.url = WithoutFinalSlashes(url)};
  AddHeaderFrom("ATC_REMOTE_CACHE_TOKEN", "Authorization: Bearer ", endpoint);
  return endpoint;
}

HttpEndpoint S3Endpoint(const std::string& bucket_and_prefix) {
  std::string region = FirstOf("AWS_REGION", "AWS_DEFAULT_REGION");
  if (region.empty()) region = "us-east-1";
  std::string server = WithoutFinalSlashes(FirstOf("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"));
  if (server.empty()) {
    server =
        rt2::Text("https://s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
  }
  HttpEndpoint endpoint{.url = server + "/" + WithoutFinalSlashes(bucket_and_prefix),
                        .s3_region = region,
                        .user = rt2::Environment("AWS_ACCESS_KEY_ID"),
                        .password = rt2::Environment("AWS_SECRET_ACCESS_KEY")};
  AddHeaderFrom("AWS_SESSION_TOKEN", "x-amz-security-token: ", endpoint);
  return endpoint;
}

}  // namespace

void CheckRemoteUrl(const std::string& url) {
  for (const std::string_view start : {"http://", "https://", "s3://", "file:///"}) {
    if (url.starts_with(start) && url.size() > start.size()) return;
  }
  throw rt2::Error(rt2::Code::kInvalidArgument,
                   "--remote_cache is '{}'; use http://HOST/PATH, https://HOST/PATH, "
                   "s3://BUCKET/PREFIX or file:///FOLDER",
                   WithoutCredentials(url));
}

std::string WithoutCredentials(const std::string& url) {
  if (url.starts_with(kFileScheme)) return url;
  const size_t scheme_end = url.find("://");
  const size_t start = scheme_end == std::string::npos ? 0 : scheme_end + 3;
  // The last '@', as a password that was not escaped may hold any character.
  const size_t at = url.rfind('@');
  const std::string rest = url.substr(at == std::string::npos ? start : at + 1);
  return url.substr(0, start) + rest.substr(0, rest.find('?'));
}

std::unique_ptr<Transport> OpenTransport(const std::string& url) {
  if (url.starts_with(kFileScheme)) {
    return std::make_unique<FolderTransport>(url.substr(kFileScheme.size()));
  }
  return OpenHttpTransport(url.starts_with(kS3Scheme) ? S3Endpoint(url.substr(kS3Scheme.size()))
                                                      : WebEndpoint(url));
}

}  // namespace cache
