#include "cache/remote/remote_store.h"

#include <deque>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "cache/system.h"

namespace cache {
namespace {

// bazel-remote accepts only an ActionResult under ac/, and may add fields to it. A record travels
// in its stdout_raw.
constexpr protozero::pbf_tag_type kStdoutRaw = 5;

std::string ToActionResult(const std::string& record) {
  std::string message;
  protozero::pbf_writer(message).add_bytes(kStdoutRaw, record);
  return message;
}

std::string FromActionResult(const std::string& message) {
  try {
    protozero::pbf_reader reader(message);
    if (reader.next(kStdoutRaw, protozero::pbf_wire_type::length_delimited)) {
      return reader.get_bytes();
    }
  } catch (const protozero::exception&) {
    throw rt2::Error(rt2::Code::kIo, "an entry is malformed");
  }
  throw rt2::Error(rt2::Code::kIo, "an entry is empty");
}

using Verb = Transport::Verb;

Transport::Request ForRecord(Verb verb, const Digest& key, std::string_view upload = {}) {
  return {verb, "ac/" + key.Hex(), upload, kMostRecordBytes, verb == Verb::kPut};
}

Transport::Request ForBlob(Verb verb, const BlobReference& blob, std::string_view upload = {}) {
  return {verb, "cas/" + blob.digest.Hex(), upload, blob.size, true};
}

}  // namespace

RemoteStore::RemoteStore(const Options& options, std::function<void(const std::string&)> warn)
    : url_(options.remote_url), writable_(options.remote_writable), warn_(std::move(warn)) {}

void RemoteStore::Guarded(const std::function<void()>& body) {
  try {
    if (!failed_) body();
  } catch (const std::exception& error) {
    failed_ = true;
    Complain(CauseOf(error));
  }
}

Transport::Answers RemoteStore::Send(std::span<const Transport::Request> requests) {
  Transport::Answers answers(requests.size());
  if (requests.empty()) return answers;
  Guarded([&] {
    if (!transport_) transport_ = OpenTransport(url_, writable_);
    answers = transport_->Send(requests, patience_);
    patience_.EndRound();
  });
  return answers;
}

void RemoteStore::Complain(std::string_view cause) {
  if (std::exchange(complained_, true)) return;
  warn_(rt2::Text("the remote cache {} failed, which costs only time: {}", WithoutCredentials(url_),
                  cause));
}

std::vector<Record> RemoteStore::GetRecords(std::span<const Digest> keys) {
  std::vector<Transport::Request> requests;
  for (const Digest& key : keys) requests.push_back(ForRecord(Verb::kGet, key));
  const Transport::Answers files = Send(requests);
  std::vector<Record> records(keys.size());
  Guarded([&] {
    for (size_t i = 0; i < files.size(); ++i) {
      try {
        if (files[i]) records[i] = DecodeRecord(keys[i], FromActionResult(*files[i]));
      } catch (const rt2::Error& error) {
        Complain(error.what());
      }
    }
  });
  return records;
}

std::optional<std::string> RemoteStore::GetBlob(const BlobReference& blob) {
  std::optional<std::string> bytes = std::move(Send({{ForBlob(Verb::kGet, blob)}}).front());
  if (!bytes || Sha256(*bytes) == blob.digest) return bytes;
  Complain("a large result has been altered");
  return std::nullopt;
}

std::vector<BlobReference> RemoteStore::Lacking(std::span<const BlobReference> blobs) {
  std::vector<Transport::Request> requests;
  for (const BlobReference& blob : blobs) requests.push_back(ForBlob(Verb::kHead, blob));
  const Transport::Answers found = Send(requests);
  std::vector<BlobReference> lacking;
  for (size_t i = 0; i < blobs.size(); ++i) {
    if (!found[i]) lacking.push_back(blobs[i]);
  }
  return lacking;
}

void RemoteStore::Put(const std::map<Digest, std::string_view>& blobs,
                      std::span<const Item> records) {
  std::vector<Transport::Request> requests;
  for (const auto& [digest, bytes] : blobs) {
    requests.push_back(ForBlob(Verb::kPut, {digest, 0}, bytes));
  }
  Send(requests);  // First, so that no reader finds a record without its blobs.
  requests.clear();
  std::deque<std::string> messages;
  for (const auto& [name, bytes] : records) {
    requests.push_back(
        ForRecord(Verb::kPut, name.digest, messages.emplace_back(ToActionResult(bytes))));
  }
  Send(requests);
}

}  // namespace cache
