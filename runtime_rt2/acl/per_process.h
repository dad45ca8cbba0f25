#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "runtime_rt2/base/host.h"

namespace rt2::acl {

// An object that threads wait on. A forked child lacks those threads, so it abandons the object and
// makes another, as T(&inherited). The first is made as T(nullptr).
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (entry_.load()->generation == ProcessGeneration()) delete entry_.load();
  }

  T& Get() {
    Entry* entry = entry_.load();
    if (entry->generation == ProcessGeneration()) return entry->object;
    auto fresh = std::make_unique<Entry>(&entry->object);
    if (entry_.compare_exchange_strong(entry, fresh.get())) entry = fresh.release();
    return entry->object;
  }

 private:
  struct Entry {
    explicit Entry(const T* inherited) : object(inherited) {}
    T object;
    const uint64_t generation = ProcessGeneration();
  };

  std::atomic<Entry*> entry_ = new Entry(nullptr);
};

}  // namespace rt2::acl
