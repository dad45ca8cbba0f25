#include "cache/remote/http_transport.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <utility>

#include "cache/digest.h"
#include "cache/remote/curl_library.h"
#include "runtime_rt2/base/error.h"

namespace cache {
namespace {

using rt2::Code;
using rt2::Error;
using Seconds = std::chrono::duration<double>;

constexpr Seconds kPatience(1.5);
// Bulky files that move at this rate use up no patience.
constexpr double kFairBytesPerSecond = 2e6;
constexpr long kMostConnections = 16;
constexpr size_t kLargestErrorPage = 65536;

// One request, from joining the round until leaving it.
class Request {
 public:
  Request(CURLM* round, const HttpEndpoint& endpoint, const Transport::Download& download)
      : round_(round), most_bytes_(download.most_bytes), bulky_(download.bulky) {
    Start(endpoint, download.path, "");
  }
  Request(CURLM* round, const HttpEndpoint& endpoint, const Transport::Upload& upload)
      : round_(round), bulky_(true) {
    Set(CURLOPT_CUSTOMREQUEST, "PUT");
    Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(upload.bytes.size()));
    Set(CURLOPT_POSTFIELDS, std::as_bytes(std::span(upload.bytes)).data());
    AddHeader("Content-Type: application/octet-stream");
    // No wait for 100-continue. Removing its header instead would break libcurl 7.88's S3
    // signature.
    Set(CURLOPT_EXPECT_100_TIMEOUT_MS, 0L);
    Start(endpoint, upload.path, upload.bytes);
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request() {
    curl_.multi_remove_handle(round_, handle_);
    curl_.easy_cleanup(handle_);
    curl_.slist_free_all(headers_);
  }

  long status() const { return Info<long>(CURLINFO_RESPONSE_CODE); }
  std::string& body() { return body_; }
  curl_off_t bulky_bytes_moved() const {
    return bulky_ ? Info<curl_off_t>(CURLINFO_SIZE_UPLOAD_T) + std::ssize(body_) : 0;
  }

 private:
  template <class T>
  CURLcode Set(CURLoption option, T value) {
    return (curl_.easy_setopt)(handle_, option, value);
  }

  template <class T>
  T Info(CURLINFO question) const {
    T value = 0;
    (curl_.easy_getinfo)(handle_, question, &value);
    return value;
  }

  void AddHeader(const std::string& line) { headers_ = curl_.slist_append(headers_, line.c_str()); }

  void Authenticate(const HttpEndpoint& endpoint, std::string_view upload) {
    for (const std::string& line : endpoint.headers) AddHeader(line);
    if (endpoint.user.empty()) {
      Set(CURLOPT_NETRC, long{CURL_NETRC_OPTIONAL});
      const std::string netrc = rt2::Environment("NETRC");
      if (!netrc.empty()) Set(CURLOPT_NETRC_FILE, netrc.c_str());
    } else {
      Set(CURLOPT_USERNAME, endpoint.user.c_str());
      Set(CURLOPT_PASSWORD, endpoint.password.c_str());
    }
    if (endpoint.s3_region.empty()) return;
    Set(CURLOPT_AWS_SIGV4, rt2::Text("aws:amz:{}:s3", endpoint.s3_region).c_str());
    AddHeader("x-amz-content-sha256: " + Sha256(upload).Hex());
  }

  void Start(const HttpEndpoint& endpoint, const std::string& path, std::string_view upload) {
    Set(CURLOPT_URL, (endpoint.url + "/" + path).c_str());
    Authenticate(endpoint, upload);
    Set(CURLOPT_HTTPHEADER, headers_);
    const std::string authorities = rt2::Environment("SSL_CERT_FILE");
    if (!authorities.empty()) Set(CURLOPT_CAINFO, authorities.c_str());
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_QUICK_EXIT, 1L);  // Giving up does not wait for a slow name lookup.
    Set(CURLOPT_WRITEFUNCTION, &Request::Receive);
    Set(CURLOPT_WRITEDATA, this);
    curl_.multi_add_handle(round_, handle_);
  }

  static size_t Receive(char* bytes, size_t /*one*/, size_t count, void* receiver) {
    Request& request = *static_cast<Request*>(receiver);
    if (request.body_.size() + count > std::max(request.most_bytes_, kLargestErrorPage)) return 0;
    request.body_.append(bytes, count);
    return count;
  }

  const CurlLibrary& curl_ = CurlLibrary::Get();
  CURLM* round_;
  CURL* handle_ = curl_.easy_init();
  curl_slist* headers_ = nullptr;
  size_t most_bytes_ = 0;
  bool bulky_;
  std::string body_;
};

[[noreturn]] void ThrowStatus(long status, std::string_view method) {
  std::string_view remedy;
  if (status == 401 || status == 403) remedy = "; check the credentials";
  if (status == 413) remedy = "; raise its limit on uploads (client_max_body_size in nginx)";
  if (status == 405) remedy = "; allow PUT there, or pass --remote_cache_mode=readonly";
  if (status / 100 == 3) remedy = "; redirects are not followed, so give the final URL or region";
  throw Error(Code::kIo, "it answered {} with HTTP status {}{}", method, status, remedy);
}

class HttpTransport final : public Transport {
 public:
  explicit HttpTransport(HttpEndpoint endpoint) : endpoint_(std::move(endpoint)) {
    (curl_.multi_setopt)(round_, CURLMOPT_MAX_HOST_CONNECTIONS, kMostConnections);
  }
  HttpTransport(const HttpTransport&) = delete;
  HttpTransport& operator=(const HttpTransport&) = delete;
  ~HttpTransport() override { curl_.multi_cleanup(round_); }

  std::vector<std::optional<std::string>> Get(std::span<const Download> downloads) override {
    std::deque<Request> requests;
    for (const Download& download : downloads) requests.emplace_back(round_, endpoint_, download);
    Finish(requests);
    std::vector<std::optional<std::string>> files;
    for (Request& request : requests) {
      if (request.status() == 200) {
        files.emplace_back(std::move(request.body()));
      } else if (MeansAbsent(request)) {
        files.emplace_back();
      } else {
        ThrowStatus(request.status(), "GET");
      }
    }
    return files;
  }

  void Put(std::span<const Upload> uploads) override {
    std::deque<Request> requests;
    for (const Upload& upload : uploads) requests.emplace_back(round_, endpoint_, upload);
    Finish(requests);
    for (const Request& request : requests) {
      if (request.status() / 100 != 2) ThrowStatus(request.status(), "PUT");
    }
  }

 private:
  // S3 denies access to a missing key to those who may not list the bucket. Wrong credentials
  // have error codes of their own.
  bool MeansAbsent(Request& request) const {
    return request.status() == 404 ||
           (request.status() == 403 && !endpoint_.s3_region.empty() &&
            request.body().find("<Code>AccessDenied</Code>") != std::string::npos);
  }

  void Finish(const std::deque<Request>& requests) {
    auto before = std::chrono::steady_clock::now();
    curl_off_t moved_before = 0;
    while (Advance()) {
      if (patience_ <= Seconds::zero()) throw Error(Code::kIo, "it is too slow");
      const int wait_ms = static_cast<int>(patience_.count() * 1000) + 1;
      curl_.multi_poll(round_, nullptr, 0, wait_ms, nullptr);

      const auto now = std::chrono::steady_clock::now();
      curl_off_t moved = 0;
      for (const Request& request : requests) moved += request.bulky_bytes_moved();
      const Seconds earned(static_cast<double>(moved - moved_before) / kFairBytesPerSecond);
      patience_ = std::min(kPatience, patience_ + earned - Seconds(now - before));
      before = now;
      moved_before = moved;
    }
  }

  // False once all requests are done.
  bool Advance() {
    int running = 0;
    if (curl_.multi_perform(round_, &running) != CURLM_OK) throw Error(Code::kIo, "libcurl failed");
    int queued = 0;
    while (const CURLMsg* message = curl_.multi_info_read(round_, &queued)) {
      // libcurl's longer messages may quote the URL, credentials and all.
      const CURLcode result = message->data.result;
      if (result == CURLE_WRITE_ERROR) throw Error(Code::kIo, "its answer is too long");
      if (result != CURLE_OK) throw Error(Code::kIo, "{}", curl_.easy_strerror(result));
    }
    return running > 0;
  }

  const CurlLibrary& curl_ = CurlLibrary::Get();
  HttpEndpoint endpoint_;
  CURLM* round_ = curl_.multi_init();  // It keeps connections open between rounds.
  Seconds patience_ = kPatience;
};

}  // namespace

std::unique_ptr<Transport> OpenHttpTransport(HttpEndpoint endpoint) {
  return std::make_unique<HttpTransport>(std::move(endpoint));
}

}  // namespace cache
