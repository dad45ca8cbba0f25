#include "compiler/caching/receipt.h"

#include <vector>

#include "cache/entry/record.h"
#include "runtime_rt2/base/error.h"

namespace ge {

// It is a record of one entry with no answers, and so keeps variables as secret as the cache does.
std::string MakeReceipt(const BuildKey& key, const cache::Manifest& reads) {
  std::vector<cache::Item> no_blobs;
  return cache::EncodeRecord({cache::SealedEntry(key.digest(), {reads}, {}, no_blobs)});
}

bool ReceiptHolds(const std::string& receipt, const BuildKey& key,
                  cache::DependencyChecker& checker) {
  try {
    const cache::Record record = cache::DecodeRecord(key.digest(), receipt);
    return record.size() == 1 && checker.FirstChange(record[0].Open().manifest).empty();
  } catch (const rt2::Error&) {
    return false;
  }
}

}  // namespace ge
