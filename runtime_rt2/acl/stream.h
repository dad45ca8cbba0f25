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

using Deadline = std::optional<std::chrono::steady_clock::time_point>;

// None for -1. Throws for any other negative number.
Deadline DeadlineIn(int32_t milliseconds);

// Runs tasks in order on its own thread, which starts with the first task.
class TaskQueue {
 public:
  // `inherited` is the parent's queue in a forked child, and otherwise null.
  explicit TaskQueue(const TaskQueue* inherited);
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;
  ~TaskQueue();  // Finishes the tasks first.

  void Enqueue(std::function<void()> task);
  // At the end of the tasks enqueued so far. A failure stays for TakeFailure too.
  Arrival Mark();
  // For the tasks enqueued so far. Throws if the deadline comes first.
  void Wait(Deadline deadline);
  // The first since the last call, if any.
  std::exception_ptr TakeFailure();
  bool IsIdle();

 private:
  void Serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<uint64_t, std::function<void()>>> tasks_;  // With their numbers.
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
  void Wait(Deadline deadline) { queue_.Get().Wait(deadline); }
  std::exception_ptr TakeFailure() { return queue_.Get().TakeFailure(); }
  bool IsIdle() { return queue_.Get().IsIdle(); }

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
