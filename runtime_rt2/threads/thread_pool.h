#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

#include "runtime_rt2/base/host.h"

namespace rt2 {

// Workers start at the first parallel job, again after fork, and sleep soon after the last one.
// Any thread may submit jobs; one that finds the pool busy does all of its own work.
class ThreadPool {
 public:
  // `threads` counts the calling thread.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

  // Calls body(task, worker) for each task in [0, tasks), and rethrows what a call threw. Calls
  // that overlap have different workers in [0, size()). Worker w begins with the w-th contiguous
  // share of the tasks, so it meets the data it last wrote, and then takes what others have left.
  // One thread may end up with all tasks, so no task may wait for another.
  template <class Body>
  void ParallelFor(int64_t tasks, const Body& body) {
    if (tasks <= 1 || size_ == 1) {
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
    const int64_t tasks = std::min(count / std::max<int64_t>(grain, 1), kTasksPerThread * size_);
    ParallelFor(tasks, [&](int64_t task, int worker) {
      body(count * task / tasks, count * (task + 1) / tasks, worker);
    });
  }

 private:
  class Crew;
  using TaskFunction = void (*)(const void* closure, int64_t task, int worker);
  static constexpr int64_t kTasksPerThread = 4;

  void Submit(int64_t tasks, const void* closure, TaskFunction function);
  void AbandonInheritedCrew();

  int size_;
  ForkSafeLock crew_lock_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace rt2
