#include "compiler/lowering/plan/slots.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <optional>
#include <queue>
#include <set>
#include <tuple>
#include <utility>

namespace ge {
namespace {

// A small tensor that stays long in a large slot would force a second large slot.
constexpr int64_t kMostOversize = 16;
// One that outlasts a layer or two, as a table of positions does, is sure to.
constexpr size_t kLongLife = 64;
constexpr int64_t kMostOversizeForLong = 2;

class SlotAssigner {
 public:
  explicit SlotAssigner(std::span<const LiveRange> ranges) : ranges_(ranges) {}

  std::vector<size_t> Run() {
    for (const LiveRange& range : ranges_) {
      ReleaseBefore(range.first);
      const std::optional<size_t> overwritten = Overwritten(range);
      const size_t slot = overwritten ? *overwritten : TakeFree(range);
      slots_[slot] = {std::max(slots_[slot].bytes, range.estimated_bytes), assigned_.size()};
      active_.emplace(range.last, assigned_.size());
      assigned_.push_back(slot);
    }
    return std::move(assigned_);
  }

 private:
  struct Slot {
    int64_t bytes = 0;
    size_t range = 0;
  };
  using Expiry = std::pair<size_t, size_t>;  // Time and range.

  bool Holds(size_t range) const { return slots_[assigned_[range]].range == range; }

  void ReleaseBefore(size_t time) {
    for (; !active_.empty() && active_.top().first < time; active_.pop()) {
      const auto [last, range] = active_.top();
      const size_t slot = assigned_[range];
      if (Holds(range)) free_.emplace(slots_[slot].bytes, SIZE_MAX - last, slot);
    }
  }

  std::optional<size_t> Overwritten(const LiveRange& range) const {
    for (const size_t earlier : range.may_overwrite) {
      if (ranges_[earlier].last == range.first && Holds(earlier)) return assigned_[earlier];
    }
    return std::nullopt;
  }

  // The smallest that fits, or else the largest, which grows.
  size_t TakeFree(const LiveRange& range) {
    const int64_t bytes = range.estimated_bytes;
    const int64_t oversize =
        range.last - range.first > kLongLife ? kMostOversizeForLong : kMostOversize;
    auto chosen = free_.lower_bound({bytes, 0, 0});
    if (chosen == free_.end() || std::get<0>(*chosen) / oversize > bytes) {
      if (chosen == free_.begin()) {
        slots_.emplace_back();
        return slots_.size() - 1;
      }
      --chosen;
    }
    return std::get<2>(free_.extract(chosen).value());
  }

  std::span<const LiveRange> ranges_;
  std::vector<size_t> assigned_;
  std::vector<Slot> slots_;
  std::priority_queue<Expiry, std::vector<Expiry>, std::greater<>> active_;
  // By size, and then latest used first, since that one is likeliest to be in the cache.
  std::set<std::tuple<int64_t, size_t, size_t>> free_;
};

}  // namespace

std::vector<size_t> AssignSlots(std::span<const LiveRange> ranges) {
  return SlotAssigner(ranges).Run();
}

}  // namespace ge
