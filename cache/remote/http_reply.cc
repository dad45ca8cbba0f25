#include "cache/remote/http_reply.h"

#include <algorithm>
#include <cctype>

#include "cache/remote/curl_library.h"
#include "runtime_rt2/base/text.h"

namespace cache {
namespace {

template <class T>
bool IsAmong(const T& value, std::initializer_list<std::type_identity_t<T>> values) {
  return std::ranges::find(values, value) != values.end();
}

std::string_view ErrorCode(std::string_view body) {
  constexpr std::string_view kTag = "<Code>";
  const size_t tag = body.find(kTag);
  if (tag == std::string_view::npos) return "";
  const std::string_view code = body.substr(tag + kTag.size(), 64);
  return {code.begin(), std::ranges::find_if(code, [](uint8_t c) { return std::isalnum(c) == 0; })};
}

std::string_view Remedy(const HttpReply& reply, std::string_view code) {
  const long status = reply.status;
  if (reply.result == CURLE_PEER_FAILED_VERIFICATION)
    return "; SSL_CERT_FILE names a private authority";
  if (reply.result == CURLE_SSL_CACERT_BADFILE) return "; check SSL_CERT_FILE";
  if (reply.result == CURLE_SSL_CONNECT_ERROR || (status == 400 && code.empty()))
    return "; check the URL's scheme and port";
  if (IsAmong(code, {"NoSuchBucket", "InvalidBucketName"})) return "; check the bucket's name";
  if (code == "RequestTimeTooSkewed") return "; set this machine's clock";
  if (IsAmong(code, {"AuthorizationHeaderMalformed", "PermanentRedirect"})) {
    return "; set AWS_REGION to the bucket's region";
  }
  if (status == 403 && reply.is_s3 && !reply.is_signed) {
    return "; no credentials were found, so set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
  }
  if (status == 401 || status == 403 || IsAmong(code, {"ExpiredToken", "InvalidToken"})) {
    return "; check the credentials";
  }
  if (status == 404) return "; check the URL";
  if (status == 405)
    return "; check the URL and allow PUT there, or pass --remote_cache_mode=readonly";
  // WebDAV makes no folders for a PUT.
  if (status == 409 && !reply.is_s3) return "; create the folders ac and cas there";
  if (status == 413) return "; raise its limit on uploads (client_max_body_size in nginx)";
  if (status / 100 == 3) return "; redirects are not followed, so give the final URL or region";
  return "";
}

}  // namespace

bool HttpReply::IsWorthRetrying() const {
  if (result != CURLE_OK) {  // A connection that broke, unlike one that cannot be made.
    return IsAmong(result, {CURLE_SEND_ERROR, CURLE_RECV_ERROR, CURLE_GOT_NOTHING,
                            CURLE_PARTIAL_FILE, CURLE_HTTP2, CURLE_HTTP2_STREAM});
  }
  return IsAmong(status, {408, 429, 500, 502, 503, 504}) ||
         (status / 100 == 4 && IsAmong(ErrorCode(body), {"RequestTimeout", "OperationAborted",
                                                         "ConditionalRequestConflict"}));
}

bool HttpReply::MeansAbsent(bool has_served) const {
  const std::string_view code = ErrorCode(body);
  if (status == 404) return code != "NoSuchBucket";
  // S3 denies access to a missing key to those who may not list the bucket. Wrong credentials have
  // codes of their own, but none at all have not, and AWS's message names a right that is lacking.
  return status == 403 && is_s3 && code == "AccessDenied" && (is_signed || has_served) &&
         body.find("s3:GetObject") == std::string::npos;
}

std::string HttpReply::Problem(std::string_view method) const {
  if (result == CURLE_WRITE_ERROR) return "its answer is too long";
  if (result != CURLE_OK) {  // libcurl's longer messages may quote the URL, credentials and all.
    return rt2::Text("{}{}", CurlLibrary::Get().easy_strerror(result), Remedy(*this, ""));
  }
  const std::string_view code = ErrorCode(body);
  return rt2::Text("it answered {} with HTTP status {}{}{}", method, status,
                   code.empty() ? "" : rt2::Text(" ({})", code), Remedy(*this, code));
}

}  // namespace cache
