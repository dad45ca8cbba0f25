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

// A small tenant that stays long in a large slot would force a second large slot.
constexpr int64_t kMostOversize = 16;

class SlotAssigner {
 public:
  explicit SlotAssigner(std::span<const Tenant> tenants) : tenants_(tenants) {}

  std::vector<size_t> Run() {
    for (const Tenant& tenant : tenants_) {
      ReleaseBefore(tenant.first);
      const std::optional<size_t> overwritten = Overwritten(tenant);
      const size_t slot = overwritten ? *overwritten : TakeFree(tenant.estimated_bytes);
      slots_[slot] = {std::max(slots_[slot].bytes, tenant.estimated_bytes), assigned_.size()};
      leaving_.emplace(tenant.last, assigned_.size());
      assigned_.push_back(slot);
    }
    return std::move(assigned_);
  }

 private:
  struct Slot {
    int64_t bytes = 0;
    size_t tenant = 0;
  };
  using Departure = std::pair<size_t, size_t>;  // Time and tenant.

  bool Holds(size_t tenant) const { return slots_[assigned_[tenant]].tenant == tenant; }

  void ReleaseBefore(size_t time) {
    for (; !leaving_.empty() && leaving_.top().first < time; leaving_.pop()) {
      const auto [last, tenant] = leaving_.top();
      const size_t slot = assigned_[tenant];
      if (Holds(tenant)) free_.emplace(slots_[slot].bytes, SIZE_MAX - last, slot);
    }
  }

  std::optional<size_t> Overwritten(const Tenant& tenant) const {
    for (const size_t earlier : tenant.may_overwrite) {
      if (tenants_[earlier].last == tenant.first && Holds(earlier)) return assigned_[earlier];
    }
    return std::nullopt;
  }

  // The smallest that fits, or else the largest, which grows.
  size_t TakeFree(int64_t bytes) {
    auto chosen = free_.lower_bound({bytes, 0, 0});
    if (chosen == free_.end() || std::get<0>(*chosen) / kMostOversize > bytes) {
      if (chosen == free_.begin()) {
        slots_.emplace_back();
        return slots_.size() - 1;
      }
      --chosen;
    }
    return std::get<2>(free_.extract(chosen).value());
  }

  std::span<const Tenant> tenants_;
  std::vector<size_t> assigned_;
  std::vector<Slot> slots_;
  std::priority_queue<Departure, std::vector<Departure>, std::greater<>> leaving_;
  // By size, and then latest used first, since that one is likeliest to be in the cache.
  std::set<std::tuple<int64_t, size_t, size_t>> free_;
};

}  // namespace

std::vector<size_t> AssignSlots(std::span<const Tenant> tenants) {
  return SlotAssigner(tenants).Run();
}

}  // namespace ge
