#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cache/base/item.h"
#include "cache/entry/record.h"
#include "cache/remote/transport.h"

namespace cache {

// The shared tier, in the layout of Bazel's HTTP cache: records under ac/, blobs under cas/.
//
// Its first trouble is reported once, not thrown. After a failed request it is left alone, whereas
// a bad file only counts as missing, so that this build replaces it.
class RemoteStore {
 public:
  using Blobs = std::map<Digest, std::string_view>;

  RemoteStore(std::string url, bool writable, std::function<void(const std::string&)> warn)
      : url_(std::move(url)), writable_(writable), warn_(std::move(warn)) {}

  std::vector<Record> GetRecords(std::span<const Digest> keys);
  std::vector<Item> GetBlobs(std::span<const BlobReference> blobs);  // Those that it has.
  // Those that are `perhaps_evicted` go up only if they are missing.
  void Put(Blobs blobs, const Blobs& perhaps_evicted, std::vector<Item> records);

  // Only for a remote that has answered, so that one which is down still costs little.
  void ExtendBudget() {
    if (answered_) budget_.Extend();
  }

  // Runs `body` unless the remote has failed. What it throws is the remote's failure.
  void Guarded(const std::function<void()>& body);

 private:
  void Send(std::span<Request> requests);
  void WarnOnce(std::string_view cause);

  std::string url_;
  bool writable_;
  std::function<void(const std::string&)> warn_;
  Transport transport_;
  TimeBudget budget_;
  bool answered_ = false;
  bool failed_ = false;
  bool warned_ = false;
};

}  // namespace cache
