// A parallel loop, and how the threads that run it share out its tasks.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <vector>

#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/threads/waiting.h"

namespace rt2 {

struct Job {
  int64_t tasks;
  int threads;  // The most that may take part, counting the caller. At most `tasks`.
  const void* closure;
  void (*function)(const void* closure, int64_t task, int worker);
};

// Where one thread posts its jobs, one after another.
//
// A job is open while the phase is odd. A worker counts itself in and then checks that the job is
// still open. The caller closes the job once every task is claimed, and waits only for those
// inside, so a worker that is asleep or preempted delays nobody.
class JobSlot {
 public:
  // For the caller, in this order. It is worker 0, and calls `before_task` before each of its
  // tasks. Close returns the first exception that a task threw.
  void Open(const Job& job);
  template <class Callback>
  void Work(int worker, const Callback& before_task) noexcept;
  std::exception_ptr Close();

  // For any thread. The phase differs from job to job, and `threads` is that of the latest.
  uint32_t phase() const { return phase_; }
  static bool IsOpen(uint32_t phase) { return phase % 2 == 1; }
  int threads() const { return threads_.load(std::memory_order_relaxed); }
  // Whether a job is open, and no worker has found all its tasks claimed.
  bool WantsHelp() const;

  // Takes part in the job of that phase, if it is still open. `worker` is less than threads(), as
  // read after the phase. On return no task is left to claim.
  void Help(uint32_t phase, int worker);

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  // The job is in the cache line that announces it.
  alignas(64) std::atomic<uint32_t> phase_{0};
  std::atomic<int> threads_{0};
  std::atomic<int> caller_cpu_{-1};
  std::atomic<bool> failed_{false};
  std::atomic<const void*> closure_{nullptr};
  decltype(Job::function) function_ = nullptr;
  std::atomic<Share*> shares_{nullptr};

  alignas(64) Futex inside_;
  std::atomic<uint32_t> drained_phase_{0};  // The last in which a worker ran out of tasks.

  alignas(64) std::vector<Share> share_storage_;
  std::exception_ptr failure_;
};

template <class Callback>
void JobSlot::Work(int worker, const Callback& before_task) noexcept {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const int count = threads();
  Share* shares = shares_.load(kRelaxed);
  const void* closure = closure_.load(kRelaxed);
  const auto function = function_;
  try {
    for (int turn = 0; turn < count; ++turn) {
      Share& share = shares[(worker + turn) % count];
      while (share.next.load(kRelaxed) < share.end && !failed_.load(kRelaxed)) {
        ThrowIfInterrupted();
        const int64_t task = share.next.fetch_add(1, kRelaxed);
        if (task >= share.end) break;
        before_task();
        function(closure, task, worker);
      }
    }
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

}  // namespace rt2
