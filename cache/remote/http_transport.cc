#include "cache/remote/http_transport.h"

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <random>
#include <thread>
#include <utility>

#include "cache/base/digest.h"
#include "cache/remote/curl_library.h"
#include "cache/remote/http_reply.h"
#include "runtime_rt2/base/error.h"

namespace cache {
namespace {

using rt2::Code;
using rt2::Error;

constexpr long kMaxConnections = 16;
constexpr size_t kLargestErrorPage = 65536;
constexpr int kMaxAttempts = 6;
constexpr int64_t kFirstPauseMs = 10;
// Earlier ones leave our x-amz headers out of the signature.
constexpr unsigned kOldestCurlForS3 = 0x075600;
constexpr std::array kMethods = {"GET", "HEAD", "PUT"};  // By Verb.

// One attempt at a request, from joining the round until leaving it.
class Transfer {
 public:
  Transfer(CURLM* round, const HttpEndpoint& endpoint, Request& request)
      : round_(round), request_(request) {
    Set(CURLOPT_URL, (endpoint.url + "/" + request.path + endpoint.query).c_str());
    if (request.verb == Verb::kHead) Set(CURLOPT_NOBODY, 1L);
    if (request.verb == Verb::kPut) {
      Set(CURLOPT_CUSTOMREQUEST, "PUT");
      Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.upload.size()));
      Set(CURLOPT_POSTFIELDS, std::as_bytes(std::span(request.upload)).data());
      AddHeader("Content-Type: application/octet-stream");
      // No wait for 100-continue. Removing its header instead would break libcurl 7.88's S3
      // signature.
      Set(CURLOPT_EXPECT_100_TIMEOUT_MS, 0L);
    }
    Authenticate(endpoint);
    Set(CURLOPT_HTTPHEADER, headers_);
    const std::string authorities = rt2::Environment("SSL_CERT_FILE");
    if (!authorities.empty()) Set(CURLOPT_CAINFO, authorities.c_str());
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_QUICK_EXIT, 1L);  // Giving up does not wait for a slow name lookup.
    Set(CURLOPT_WRITEFUNCTION, &Transfer::Receive);
    Set(CURLOPT_WRITEDATA, this);
    if (curl_.multi_add_handle(round_, handle_) != CURLM_OK) reply_.result = CURLE_OUT_OF_MEMORY;
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    curl_.multi_remove_handle(round_, handle_);
    curl_.easy_cleanup(handle_);
    curl_.slist_free_all(headers_);
  }

  Request& request() { return request_; }
  HttpReply& reply() { return reply_; }
  int64_t retry_after_seconds() const { return Info<curl_off_t>(CURLINFO_RETRY_AFTER); }

  void Notice(const CURLMsg& done) {
    if (done.easy_handle != handle_) return;
    reply_.result = done.data.result;
    reply_.status = Info<long>(CURLINFO_RESPONSE_CODE);
  }
  uint64_t NewBulkyBytes() {
    const uint64_t moved = Info<curl_off_t>(CURLINFO_SIZE_UPLOAD_T) + reply_.body.size();
    const uint64_t before = std::exchange(bytes_moved_, std::max(bytes_moved_, moved));
    return request_.bulky ? bytes_moved_ - before : 0;
  }

 private:
  template <class T>
  void Set(CURLoption option, T value) {
    (curl_.easy_setopt)(handle_, option, value);
  }

  template <class T>
  T Info(CURLINFO question) const {
    T value = 0;
    (curl_.easy_getinfo)(handle_, question, &value);
    return value;
  }

  void AddHeader(const std::string& line) { headers_ = curl_.slist_append(headers_, line.c_str()); }

  void Authenticate(const HttpEndpoint& endpoint) {
    if (!endpoint.token_header.empty()) AddHeader(endpoint.token_header);
    if (endpoint.user.empty()) {
      Set(CURLOPT_NETRC, long{CURL_NETRC_OPTIONAL});
      const std::string netrc = rt2::Environment("NETRC");
      if (!netrc.empty()) Set(CURLOPT_NETRC_FILE, netrc.c_str());
    } else {
      Set(CURLOPT_USERNAME, endpoint.user.c_str());
      Set(CURLOPT_PASSWORD, endpoint.password.c_str());
    }
    reply_.is_s3 = !endpoint.s3_region.empty();
    if (!reply_.is_s3) return;
    Set(CURLOPT_AWS_SIGV4, rt2::Text("aws:amz:{}:s3", endpoint.s3_region).c_str());
    AddHeader("x-amz-content-sha256: " + Sha256(request_.upload).Hex());
    // Only the headers that libcurl sends tell whether netrc gave it keys.
    Set(CURLOPT_DEBUGFUNCTION, &Transfer::Overhear);
    Set(CURLOPT_DEBUGDATA, &reply_);
    Set(CURLOPT_VERBOSE, 1L);
  }

  static int Overhear(CURL* /*handle*/, curl_infotype kind, char* text, size_t size, void* reply) {
    if (kind == CURLINFO_HEADER_OUT &&
        std::string_view(text, size).find("AWS4-HMAC-SHA256") != std::string_view::npos) {
      static_cast<HttpReply*>(reply)->is_signed = true;
    }
    return 0;
  }

  static size_t Receive(char* bytes, size_t /*one*/, size_t count, void* receiver) try {
    Transfer& transfer = *static_cast<Transfer*>(receiver);
    std::string& body = transfer.reply_.body;
    if (body.size() + count > std::max(transfer.request_.max_bytes, kLargestErrorPage)) return 0;
    body.append(bytes, count);
    return count;
  } catch (const std::bad_alloc&) {
    return 0;
  }

  const CurlLibrary& curl_ = CurlLibrary::Get();
  CURLM* round_;
  Request& request_;
  CURL* handle_ = curl_.easy_init();
  curl_slist* headers_ = nullptr;
  HttpReply reply_;
  uint64_t bytes_moved_ = 0;
};

class HttpTransport {
 public:
  explicit HttpTransport(HttpEndpoint endpoint) : endpoint_(std::move(endpoint)) {
    (curl_.multi_setopt)(round_.get(), CURLMOPT_MAX_HOST_CONNECTIONS, kMaxConnections);
  }

  void operator()(std::span<Request> requests, TimeBudget& budget) {
    std::vector<std::reference_wrapper<Request>> waiting(requests.begin(), requests.end());
    for (int attempt = 1; !waiting.empty(); ++attempt) {
      std::deque<Transfer> transfers;
      for (Request& request : std::exchange(waiting, {})) {
        transfers.emplace_back(round_.get(), endpoint_, request);
      }
      Finish(transfers, budget);
      // Random, so that the machines of a fleet do not all come back at once.
      int64_t pause_ms = kFirstPauseMs << (attempt - 1);
      pause_ms += std::random_device()() % pause_ms;
      for (Transfer& transfer : transfers) {
        const int64_t asked_ms = std::min<int64_t>(transfer.retry_after_seconds(), 3600) * 1000;
        if (transfer.reply().IsWorthRetrying() && attempt < kMaxAttempts &&
            std::max(pause_ms, asked_ms) < budget.MillisecondsLeft()) {
          pause_ms = std::max(pause_ms, asked_ms);
          waiting.emplace_back(transfer.request());
        } else {
          transfer.request().answer = AnswerOf(transfer.request().verb, transfer.reply());
        }
      }
      if (!waiting.empty()) std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
    }
  }

 private:
  std::optional<std::string> AnswerOf(Verb verb, HttpReply& reply) const {
    if (reply.result == CURLE_OK) {
      if (verb == Verb::kPut ? reply.status / 100 == 2 : reply.status == 200) {
        return std::move(reply.body);
      }
      // A refused HEAD has no body to say why. The upload that follows will.
      if (verb == Verb::kHead && !reply.IsWorthRetrying()) return std::nullopt;
      if (verb == Verb::kGet && reply.MeansAbsent(has_served_)) return std::nullopt;
    }
    throw Error(Code::kIo, "{}", reply.Problem(kMethods.at(static_cast<size_t>(verb))));
  }

  void Finish(std::deque<Transfer>& transfers, TimeBudget& budget) {
    for (int running = 1; running > 0;) {
      curl_.multi_poll(round_.get(), nullptr, 0, budget.MillisecondsLeft(), nullptr);
      if (curl_.multi_perform(round_.get(), &running) != CURLM_OK)
        throw Error(Code::kIo, "libcurl failed");
      int queued = 0;
      while (const CURLMsg* done = curl_.multi_info_read(round_.get(), &queued)) {
        for (Transfer& transfer : transfers) transfer.Notice(*done);
      }
      for (Transfer& transfer : transfers) {
        budget.Earn(transfer.NewBulkyBytes());
        has_served_ |= transfer.reply().status == 200;
      }
    }
  }

  const CurlLibrary& curl_ = CurlLibrary::Get();
  HttpEndpoint endpoint_;
  // It keeps connections open between rounds.
  std::shared_ptr<CURLM> round_{curl_.multi_init(), curl_.multi_cleanup};
  bool has_served_ = false;
};

}  // namespace

Transport OpenHttpTransport(HttpEndpoint endpoint) {
  const curl_version_info_data& curl = *CurlLibrary::Get().version_info(CURLVERSION_FIRST);
  if (!endpoint.s3_region.empty() && curl.version_num < kOldestCurlForS3) {
    throw Error(Code::kUnsupported, "signing for S3 needs libcurl 7.86 or later, and this is {}",
                curl.version);
  }
  return HttpTransport(std::move(endpoint));
}

}  // namespace cache
