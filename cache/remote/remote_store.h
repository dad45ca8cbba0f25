#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/entry/record.h"
#include "cache/item.h"
#include "cache/options.h"
#include "cache/remote/transport.h"

namespace cache {

// The shared tier, in the layout of Bazel's HTTP cache: records under ac/, blobs under cas/.
//
// It never throws. Its first trouble is reported once. After a failed request it is left alone,
// whereas a bad file only counts as missing, so that this build replaces it.
class RemoteStore {
 public:
  RemoteStore(const Options& options, std::function<void(const std::string&)> warn);

  std::vector<Record> GetRecords(std::span<const Digest> keys);
  std::optional<std::string> GetBlob(const BlobReference& blob);
  std::vector<BlobReference> Lacking(std::span<const BlobReference> blobs);
  void Put(const std::map<Digest, std::string_view>& blobs, std::span<const Item> records);

  // Runs `body` unless the remote has failed. What it throws is the remote's failure.
  void Guarded(const std::function<void()>& body);

 private:
  Transport::Answers Send(std::span<const Transport::Request> requests);
  void Complain(std::string_view cause);

  std::string url_;
  bool writable_;
  std::function<void(const std::string&)> warn_;
  std::unique_ptr<Transport> transport_;
  Patience patience_;
  bool failed_ = false;
  bool complained_ = false;
};

}  // namespace cache
