// How the pool's threads wait: they spin briefly, and then sleep.
#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdint>

namespace rt2 {

// False if `ready` has not come true within the time that is worth spinning for.
template <class Ready>
bool SpinUntil(const Ready& ready) {
  // Long enough to bridge the serial steps within a run, and the gap between back-to-back runs.
  constexpr std::chrono::microseconds kSpinTime{300};
  constexpr int kSpinsPerYield = 128;
  std::chrono::steady_clock::time_point deadline;
  for (int64_t spins = 1; !ready(); ++spins) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    asm volatile("yield");
#endif
    if (spins % kSpinsPerYield != 0) continue;
    const auto now = std::chrono::steady_clock::now();
    if (spins == kSpinsPerYield) deadline = now + kSpinTime;
    if (now >= deadline) return false;
    sched_yield();  // The thread that we wait for may need this CPU.
  }
  return true;
}

// A word that one thread may sleep on. std::atomic::wait would do, but it keeps process-wide state
// that is stale after fork.
class Futex {
 public:
  std::atomic<uint32_t> value{0};

  void SleepUntil(uint32_t wanted) {
    asleep_ = true;
    for (uint32_t seen = value; seen != wanted; seen = value)
      syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, seen, nullptr);
    asleep_ = false;
  }

  // To be called after `value` has been changed.
  void Wake() {
    if (asleep_) syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, 1);
  }

 private:
  std::atomic<bool> asleep_{false};
};

}  // namespace rt2
