#include "cache/remote/remote_store.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "cache/base/system.h"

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

Request ForRecord(Verb verb, const Digest& key, std::string_view upload = {}) {
  return {verb, "ac/" + key.Hex(), upload, kMaxRecordBytes, verb == Verb::kPut};
}

Request ForBlob(Verb verb, const BlobReference& blob, std::string_view upload = {}) {
  return {verb, "cas/" + blob.digest.Hex(), upload, blob.size, true};
}

}  // namespace

void RemoteStore::Guarded(const std::function<void()>& body) {
  try {
    if (!failed_) body();
  } catch (const std::exception& error) {
    failed_ = true;
    WarnOnce(CauseOf(error));
  }
}

void RemoteStore::Send(std::span<Request> requests) {
  if (requests.empty()) return;
  Guarded([&] {
    if (!transport_) transport_ = OpenTransport(url_, writable_);
    budget_.StartRound();
    transport_(requests, budget_);
    budget_.EndRound();
    answered_ = true;
  });
}

void RemoteStore::WarnOnce(std::string_view cause) {
  if (std::exchange(warned_, true)) return;
  warn_(rt2::Text("the remote cache {} failed, which costs only time: {}", WithoutCredentials(url_),
                  cause));
}

std::vector<Record> RemoteStore::GetRecords(std::span<const Digest> keys) {
  std::vector<Request> requests;
  for (const Digest& key : keys) requests.push_back(ForRecord(Verb::kGet, key));
  std::vector<Record> records(keys.size());
  Send(requests);
  Guarded([&] {
    for (size_t i = 0; i < keys.size(); ++i) {
      const std::optional<std::string>& file = requests[i].answer;
      try {
        if (file) records[i] = DecodeRecord(keys[i], FromActionResult(*file));
      } catch (const rt2::Error& error) {
        WarnOnce(error.what());
      }
    }
  });
  return records;
}

std::vector<Item> RemoteStore::GetBlobs(std::span<const BlobReference> blobs) {
  std::vector<Request> requests;
  for (const BlobReference& blob : blobs) requests.push_back(ForBlob(Verb::kGet, blob));
  Send(requests);
  std::vector<Item> found;
  for (size_t i = 0; i < blobs.size() && !failed_; ++i) {
    std::optional<std::string>& bytes = requests[i].answer;
    if (!bytes) continue;
    if (Sha256(*bytes) == blobs[i].digest) {
      found.push_back({{ItemKind::kBlob, blobs[i].digest}, std::move(*bytes)});
    } else {
      WarnOnce("a large result has been altered");
    }
  }
  return found;
}

void RemoteStore::Put(Blobs blobs, const Blobs& perhaps_evicted, std::vector<Item> records) {
  std::vector<Request> requests;
  for (const auto& [digest, bytes] : perhaps_evicted)
    requests.push_back(ForBlob(Verb::kHead, {digest}));
  Send(requests);
  for (auto request = requests.begin(); const auto& blob : perhaps_evicted) {
    if (!(request++)->answer) blobs.insert(blob);
  }
  requests.clear();
  for (const auto& [digest, bytes] : blobs)
    requests.push_back(ForBlob(Verb::kPut, {digest}, bytes));
  Send(requests);  // First, so that no reader finds a record without its blobs.
  requests.clear();
  for (auto& [name, bytes] : records) {
    bytes = ToActionResult(bytes);
    requests.push_back(ForRecord(Verb::kPut, name.digest, bytes));
  }
  Send(requests);
}

}  // namespace cache
