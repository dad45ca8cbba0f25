#pragma once

#include <algorithm>
#include <cstdint>

namespace rt2 {

// The process's pool of threads (see runtime.h), as one run sees it. It owns nothing.
class ThreadPool {
 public:
  // A job uses at most `threads`, which counts the calling thread.
  explicit ThreadPool(int threads) : size_(threads), limit_(threads) {}

  // What work should be divided for. It does not depend on who else runs, so neither do results.
  int size() const { return size_; }
  // Gives later jobs no more threads than this, however they are divided.
  void Limit(int64_t threads) { limit_ = static_cast<int>(std::clamp<int64_t>(threads, 1, size_)); }

  // Calls body(task, worker) for each task in [0, tasks), and rethrows what a call threw. Each
  // thread has one `worker` for the whole job, less than `tasks` and size(); the caller's is 0.
  // Worker w begins with the w-th contiguous share of the tasks, so it meets the data it last
  // wrote, and then takes what others have left. One thread may end up with all tasks, so no task
  // may wait for another.
  template <class Body>
  void ParallelFor(int64_t tasks, const Body& body) {
    if (tasks <= 1 || limit_ == 1) {
      for (int64_t task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    Submit(tasks, &body, [](const void* closure, int64_t task, int worker) {
      (*static_cast<const Body*>(closure))(task, worker);
    });
  }

  // Calls body(begin, end, worker) on ranges that cover [0, count). `grain` is the least count
  // that is worth handing to another thread: a few microseconds of work.
  template <class Body>
  void ParallelRanges(int64_t count, int64_t grain, const Body& body) {
    if (size_ == 1 || count / 2 < grain) {
      if (count > 0) body(int64_t{0}, count, 0);
      return;
    }
    int64_t tasks = std::min(count / std::max<int64_t>(grain, 1), kTasksPerThread * size_);
    // Equal shares end together, and are those that the steps before and after give each thread.
    if (tasks > size_) tasks -= tasks % size_;
    ParallelFor(tasks, [&](int64_t task, int worker) {
      body(count * task / tasks, count * (task + 1) / tasks, worker);
    });
  }

 private:
  using TaskFunction = void (*)(const void* closure, int64_t task, int worker);
  static constexpr int64_t kTasksPerThread = 4;

  void Submit(int64_t tasks, const void* closure, TaskFunction function) const;

  int size_;
  int limit_;
};

}  // namespace rt2
