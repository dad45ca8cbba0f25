#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "runtime_rt2/acl/per_process.h"

namespace rt2::acl {

// When a stream came to a place, or the failure that it had by then.
using Arrival = std::shared_future<std::chrono::steady_clock::time_point>;

// Runs tasks in order on its own thread, which starts with the first task.
class TaskQueue {
 public:
  // `inherited` is the parent's queue in a forked child, and otherwise null.
  explicit TaskQueue(const TaskQueue* inherited);
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;
  ~TaskQueue();  // Finishes the tasks first.

  void Enqueue(std::function<void()> task);
  // At the end of the tasks enqueued so far. A failure stays for Synchronize too.
  Arrival Mark();
  // Waits for the tasks enqueued so far. Returns the first failure since the last call, if any.
  std::exception_ptr Synchronize();

 private:
  void Serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  uint64_t enqueued_ = 0;
  uint64_t finished_ = 0;
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::thread thread_;
};

class Stream {
 public:
  void Enqueue(std::function<void()> task) { queue_.Get().Enqueue(std::move(task)); }
  Arrival Mark() { return queue_.Get().Mark(); }
  std::exception_ptr Synchronize() { return queue_.Get().Synchronize(); }

  // From 1. Streams are made under HandleMutex.
  uint32_t id() const { return id_; }

  // The thread that runs its callbacks. HandleMutex guards it.
  std::optional<uint64_t> subscriber;

 private:
  static inline uint32_t last_id_ = 0;
  uint32_t id_ = ++last_id_;
  PerProcess<TaskQueue> queue_;
};

}  // namespace rt2::acl
