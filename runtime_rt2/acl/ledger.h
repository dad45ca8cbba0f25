// The tasks of all streams, numbered in the order in which they were queued, and the memory that
// must outlast them. No task says what it touches: any may touch what the program had by then.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace rt2::acl {

class Ledger {
 public:
  // `inherited` is the parent's in a forked child, which has none of its tasks.
  explicit Ledger(const Ledger* inherited) : last_(inherited != nullptr ? inherited->last_ : 0) {}

  static Ledger& Instance();

  uint64_t Open();
  void Close(uint64_t task);
  uint64_t last();

  // Drops `object` when the tasks after `since` that are open now have closed. Earlier ones cannot
  // know it, so a stream that stands still holds back no memory that came later.
  void Keep(std::shared_ptr<void> object, uint64_t since);

 private:
  struct Kept {
    std::shared_ptr<void> object;
    uint64_t since;
  };

  // To the latest open task up to `task`, if it must wait for that one.
  void HandOn(Kept& kept, uint64_t task);

  std::mutex mutex_;
  uint64_t last_;
  std::map<uint64_t, std::vector<Kept>> open_;
};

}  // namespace rt2::acl
