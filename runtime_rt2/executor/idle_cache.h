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
  // It keeps at most two objects in each slot. When one is put back, those that have lain idle for
  // `lifetime` are destroyed, which is looked into once in that time.
  IdleCache(size_t slots, std::chrono::nanoseconds lifetime) : slots_(slots), lifetime_(lifetime) {}

  // Takes an object for its own lifetime, and then puts back whatever `object` holds.
  class Loan {
   public:
    // No two threads have the same `caller` at once.
    Loan(IdleCache& cache, size_t caller)
        : object(cache.Take(caller)), cache_(cache), caller_(caller) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      if (object) cache_.Put(caller_, object);
    }

    std::unique_ptr<T> object;  // Null if none was idle.

   private:
    IdleCache& cache_;
    size_t caller_;
  };

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;

  struct Place {
    ~Place() { delete object.load(); }
    T* Take() { return object.load(kRelaxed) != nullptr ? object.exchange(nullptr) : nullptr; }

    std::atomic<T*> object{nullptr};
    std::atomic<std::chrono::nanoseconds> filled{};  // When, by CoarseTime.
  };
  // Anyone may empty either place. Only the caller of the slot's number fills the first, and so
  // needs no atomic exchange, which the shortest runs would feel.
  struct alignas(64) Slot {
    Place own, shared;
  };

  size_t HomeOf(size_t caller) const {
    return caller < slots_.size() ? caller : caller % slots_.size();
  }
  size_t After(size_t slot) const { return slot + 1 < slots_.size() ? slot + 1 : 0; }

  T* Take(size_t caller) {
    const size_t home = HomeOf(caller);
    size_t at = home;
    do {
      if (T* object = slots_[at].own.Take()) return object;
      if (T* object = slots_[at].shared.Take()) return object;
    } while ((at = After(at)) != home);
    if (misses_.load(kRelaxed) < 2) ++misses_;
    return nullptr;
  }

  // Leaves the object where it is if there is no room.
  void Put(size_t caller, std::unique_ptr<T>& object) {
    // A cache that has only ever had one object spares its callers the clock.
    const bool ages = misses_.load(kRelaxed) > 1;
    const std::chrono::nanoseconds now = ages ? CoarseTime() : std::chrono::nanoseconds();
    if (ages) SweepIfDue(now);
    const size_t home = HomeOf(caller);
    if (Place& own = slots_[home].own; caller == home && own.object.load(kRelaxed) == nullptr) {
      own.filled.store(now, kRelaxed);
      return own.object.store(object.release(), std::memory_order_release);
    }
    size_t at = home;
    do {
      Place& shared = slots_[at].shared;
      if (T* none = nullptr; shared.object.compare_exchange_strong(none, object.get())) {
        std::ignore = object.release();
        return shared.filled.store(now, kRelaxed);
      }
    } while ((at = After(at)) != home);
  }

  void SweepIfDue(std::chrono::nanoseconds now) {
    std::chrono::nanoseconds due = next_sweep_.load(kRelaxed);
    if (now < due || !next_sweep_.compare_exchange_strong(due, now + lifetime_)) return;
    for (Slot& slot : slots_) {
      for (Place* place : {&slot.own, &slot.shared}) {
        if (now - place->filled.load(kRelaxed) >= lifetime_) delete place->Take();
      }
    }
  }

  std::vector<Slot> slots_;
  std::chrono::nanoseconds lifetime_;
  std::atomic<int> misses_{0};
  std::atomic<std::chrono::nanoseconds> next_sweep_{};
};

}  // namespace rt2
