#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

namespace rt2::acl {

// Runs tasks in order on its own thread, which starts with the first task.
class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();  // Finishes the tasks first.

  void Enqueue(std::function<void()> task);
  // Waits for the tasks enqueued so far. Returns the first failure since the last call, if any.
  std::exception_ptr Synchronize();

  // The thread that runs its callbacks. HandleMutex guards it.
  std::optional<uint64_t> subscriber;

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

}  // namespace rt2::acl
