// Keeps objects that are costly to make, such as executors, between their uses.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime_rt2/base/process.h"

namespace rt2 {

// Each caller has a slot that it tries first, so busy threads keep their own objects and share no
// cache line. It takes no lock, so fork cannot leave one held.
template <class T>
class IdleCache {
 public:
  // It keeps at most `capacity` objects. When one is put back, those that have lain idle for
  // `lifetime` are destroyed, which is looked into once in that time.
  IdleCache(size_t capacity, std::chrono::nanoseconds lifetime)
      : slots_(capacity), lifetime_(lifetime) {}
  IdleCache(const IdleCache&) = delete;
  IdleCache& operator=(const IdleCache&) = delete;
  ~IdleCache() {
    for (Slot& slot : slots_) delete slot.object.load();
  }

  // Takes an object for its own lifetime, and then puts back whatever `object` holds.
  class Loan {
   public:
    Loan(IdleCache& cache, size_t caller)
        : cache_(cache),
          home_(caller < cache.slots_.size() ? caller : caller % cache.slots_.size()) {
      object = cache_.Take(home_);
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      if (object) cache_.Put(home_, std::move(object));
    }

    std::unique_ptr<T> object;  // Null if none was idle.

   private:
    IdleCache& cache_;
    size_t home_;
  };

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;

  struct alignas(64) Slot {
    std::atomic<T*> object{nullptr};
    std::atomic<std::chrono::nanoseconds> filled{};  // When, by CoarseTime.
  };

  size_t After(size_t slot) const { return slot + 1 < slots_.size() ? slot + 1 : 0; }

  std::unique_ptr<T> Take(size_t home) {
    size_t at = home;
    do {
      std::atomic<T*>& held = slots_[at].object;
      if (T* object = held.load(kRelaxed) != nullptr ? held.exchange(nullptr) : nullptr)
        return std::unique_ptr<T>(object);
    } while ((at = After(at)) != home);
    if (misses_.load(kRelaxed) < 2) ++misses_;
    return nullptr;
  }

  void Put(size_t home, std::unique_ptr<T> object) {
    // A cache that has only ever had one object spares its callers the clock.
    const bool ages = misses_.load(kRelaxed) > 1;
    const std::chrono::nanoseconds now = ages ? CoarseTime() : std::chrono::nanoseconds();
    if (ages) SweepIfDue(now);
    size_t at = home;
    do {
      T* none = nullptr;
      if (slots_[at].object.compare_exchange_strong(none, object.get())) {
        std::ignore = object.release();
        return slots_[at].filled.store(now, kRelaxed);
      }
    } while ((at = After(at)) != home);
  }

  void SweepIfDue(std::chrono::nanoseconds now) {
    std::chrono::nanoseconds due = next_sweep_.load(kRelaxed);
    if (now < due || !next_sweep_.compare_exchange_strong(due, now + lifetime_)) return;
    for (Slot& slot : slots_) {
      if (now - slot.filled.load(kRelaxed) >= lifetime_) delete slot.object.exchange(nullptr);
    }
  }

  std::vector<Slot> slots_;
  std::chrono::nanoseconds lifetime_;
  std::atomic<int> misses_{0};
  std::atomic<std::chrono::nanoseconds> next_sweep_{};
};

}  // namespace rt2
