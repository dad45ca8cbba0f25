#include "cache/remote/remote_store.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "runtime_rt2/base/error.h"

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

std::string PathOf(const Name& name) {
  return (name.shelf == Shelf::kBlob ? "cas/" : "ac/") + name.digest.Hex();
}

}  // namespace

RemoteStore::RemoteStore(std::string url, std::function<void(const std::string&)> warn)
    : url_(std::move(url)), warn_(std::move(warn)) {}

void RemoteStore::Use(const std::function<void(Transport&)>& body) {
  if (failed_) return;
  try {
    if (!transport_) transport_ = OpenTransport(url_);
    body(*transport_);
  } catch (const rt2::Error& error) {
    failed_ = true;
    Complain(error.what());
  }
}

void RemoteStore::Complain(const std::string& cause) {
  if (std::exchange(complained_, true)) return;
  warn_(rt2::Text("the remote cache {} failed, which costs only time: {}", WithoutCredentials(url_),
                  cause));
}

std::vector<Record> RemoteStore::GetRecords(std::span<const Digest> keys) {
  std::vector<Transport::Download> downloads;
  for (const Digest& key : keys) {
    downloads.push_back({PathOf({Shelf::kRecord, key}), kMostRecordBytes, false});
  }
  std::vector<std::optional<std::string>> files;
  Use([&](Transport& transport) { files = transport.Get(downloads); });
  std::vector<Record> records(keys.size());
  for (size_t i = 0; i < files.size(); ++i) {
    try {
      if (files[i]) records[i] = DecodeRecord(keys[i], FromActionResult(*files[i]));
    } catch (const rt2::Error& error) {
      Complain(error.what());
    }
  }
  return records;
}

std::optional<std::string> RemoteStore::GetBlob(const BlobReference& blob) {
  const Transport::Download download{PathOf({Shelf::kBlob, blob.digest}), blob.size, true};
  std::optional<std::string> bytes;
  Use([&](Transport& transport) { bytes = std::move(transport.Get({&download, 1}).front()); });
  if (!bytes || Sha256(*bytes) == blob.digest) return bytes;
  Complain("a large result has been altered");
  return std::nullopt;
}

void RemoteStore::Put(std::span<const Item> items) {
  std::vector<std::string> messages;
  messages.reserve(items.size());  // The uploads point into them.
  std::vector<Transport::Upload> blobs;
  std::vector<Transport::Upload> records;
  for (const Item& item : items) {
    if (item.name.shelf == Shelf::kBlob) {
      blobs.push_back({PathOf(item.name), item.bytes});
    } else {
      records.push_back({PathOf(item.name), messages.emplace_back(ToActionResult(item.bytes))});
    }
  }
  Use([&](Transport& transport) {
    transport.Put(blobs);  // First, so that no reader finds a record without its blobs.
    transport.Put(records);
  });
}

}  // namespace cache
