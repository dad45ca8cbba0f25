#include "runtime_rt2/base/interruption.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <thread>
#include <utility>

#include "runtime_rt2/base/process.h"

namespace rt2 {
namespace {

constexpr std::chrono::milliseconds kPollInterval{100};
constexpr std::chrono::seconds kLongestParking{2};

thread_local Interruptible* innermost = nullptr;
thread_local bool is_busy = false;
std::atomic<int> busy_threads = 0;
std::atomic<bool> parking = false;

[[maybe_unused]] const int kForkHook =
    pthread_atfork(nullptr, nullptr, [] { busy_threads = is_busy ? 1 : 0; });

bool SetBusy(bool busy) {
  const bool before = std::exchange(is_busy, busy);
  if (busy != before) busy_threads += busy ? 1 : -1;
  return before;
}

}  // namespace

void ThrowIfInterrupted() {
  Interruptible* work = innermost;
  if (work == nullptr) return;
  if (work->cause_) throw Interrupted();
  const std::chrono::nanoseconds now = CoarseTime();
  if (now < work->next_poll_) return;
  // The first call only starts the clock, so short work is never polled.
  if (std::exchange(work->next_poll_, now + kPollInterval).count() == 0) return;
  if (parking && is_busy) ParkThisThread();
  try {
    work->Poll();
  } catch (const std::exception&) {
    work->cause_ = std::current_exception();
    throw Interrupted();
  }
}

Interruptible::Interruptible() : outer_(std::exchange(innermost, this)) {}

Interruptible::~Interruptible() { innermost = outer_; }

void Interruptible::Interrupt(std::exception_ptr cause) {
  if (innermost != nullptr) innermost->cause_ = std::move(cause);
}

Busy::Busy(bool busy) : before_(SetBusy(busy)) {}

Busy::~Busy() { SetBusy(before_); }

void ParkBusyThreads() {
  const Busy idle(false);
  parking = true;
  const std::chrono::nanoseconds deadline = CoarseTime() + kLongestParking;
  while (busy_threads > 0 && CoarseTime() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  parking = false;
}

void ParkThisThread() {
  SetBusy(false);
  while (true) pause();
}

}  // namespace rt2
