#include "runtime_rt2/threads/job.h"

#include <sched.h>

#include <utility>

#include "runtime_rt2/threads/affinity.h"

namespace rt2 {
namespace {

// Makes a worker give up a long task when another task of the job has failed.
class JobWatch final : public Interruptible {
 public:
  explicit JobWatch(const std::atomic<bool>& failed) : failed_(failed) {}

 private:
  void Poll() override {
    if (failed_) throw Interrupted();
  }

  const std::atomic<bool>& failed_;
};

}  // namespace

void JobSlot::Open(const Job& job) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const int64_t count = job.threads;
  if (std::ssize(share_storage_) < count) share_storage_ = std::vector<Share>(count);
  for (int64_t worker = 0; worker < count; ++worker) {
    share_storage_[worker].next.store((job.tasks * worker + count - 1) / count, kRelaxed);
    share_storage_[worker].end = (job.tasks * (worker + 1) + count - 1) / count;
  }
  const int cpu = sched_getcpu();
  caller_cpu_.store(cpu, kRelaxed);
  threads_.store(job.threads, kRelaxed);
  shares_.store(share_storage_.data(), kRelaxed);
  closure_.store(job.closure, kRelaxed);
  function_ = job.function;
  ++phase_;
}

std::exception_ptr JobSlot::Close() {
  ++phase_;
  if (!SpinUntil([&] { return inside_.value == 0; })) inside_.SleepUntil(0);
  if (!failure_) return nullptr;
  failed_ = false;
  return std::exchange(failure_, nullptr);
}

bool JobSlot::WantsHelp() const {
  const uint32_t phase = phase_;
  return IsOpen(phase) && phase != drained_phase_.load(std::memory_order_relaxed);
}

void JobSlot::Help(uint32_t phase, int worker) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const int taken = caller_cpu_.load(kRelaxed);
  if (sched_getcpu() == taken) LeaveCpu(taken, threads());
  // Each line from another core takes up to 200 ns, so they are asked for all at once. What a
  // closure refers to mostly lies near it on the caller's stack.
  __builtin_prefetch(shares_.load(kRelaxed) + worker, 1);
  const auto* closure = static_cast<const char*>(closure_.load(kRelaxed));
  for (int line = 0; line < 8; ++line) __builtin_prefetch(closure + 64 * line);
  const JobWatch watch(failed_);
  ++inside_.value;
  if (phase_ == phase) {
    Work(worker, [] {});
    drained_phase_.store(phase, kRelaxed);
  }
  if (--inside_.value == 0) inside_.Wake();
}

}  // namespace rt2
