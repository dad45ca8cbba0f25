#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/entry/record.h"
#include "cache/item.h"
#include "cache/remote/transport.h"

namespace cache {

// The shared tier, in the layout of Bazel's HTTP cache: records under ac/, blobs under cas/.
//
// It never throws. Its first trouble is reported once. After a failed request it is left alone,
// whereas a bad file only counts as missing, so that this build replaces it.
class RemoteStore {
 public:
  RemoteStore(std::string url, std::function<void(const std::string&)> warn);

  std::vector<Record> GetRecords(std::span<const Digest> keys);
  std::optional<std::string> GetBlob(const BlobReference& blob);
  void Put(std::span<const Item> items);

 private:
  void Use(const std::function<void(Transport&)>& body);
  void Complain(const std::string& cause);

  std::string url_;
  std::function<void(const std::string&)> warn_;
  std::unique_ptr<Transport> transport_;
  bool failed_ = false;
  bool complained_ = false;
};

}  // namespace cache
