// One job of a target, in a process of its own: python/ge/targets/_worker.py. That process watches
// over the vendor's tool, and ends it and removes its files when this one goes, however it goes.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cache/base/system.h"

namespace ge {

class Worker {
 public:
  // `request` is copied.
  Worker(const std::vector<std::string>& arguments, std::span<const std::string_view> request);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();  // Stops it, and waits for that.

  // The index of one that has ended. Polls ThrowIfInterrupted.
  static size_t WaitForAny(std::span<Worker* const> workers);

  // Once it has ended: its reply, or an Error whose words follow "the target ...: ". The code is
  // kInvalidArgument if the target itself raised TargetError.
  std::string Reply() const;
  double seconds() const;

 private:
  bool Listen();  // Whether it has ended.

  cache::Descriptor reply_;
  std::unique_ptr<cache::Descriptor> console_;  // Its standard streams.
  pid_t process_ = 0;
  std::string said_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace ge
