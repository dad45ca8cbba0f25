#include "runtime_rt2/threads/thread_pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "runtime_rt2/base/host.h"
#include "runtime_rt2/base/interruption.h"

namespace rt2 {
namespace {

// Long enough to bridge the serial steps within a run, and the gap between back-to-back runs.
constexpr std::chrono::microseconds kSpinTime{300};
constexpr int kSpinsPerYield = 128;

void Pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// Linux often wakes a thread on the CPU of the one that woke it, above all in a virtual machine,
// and then takes many milliseconds to part them. The thread is moved, but not pinned.
void LeaveCpu(int cpu, int threads) {
  cpu_set_t allowed;
  if (cpu < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
      CPU_COUNT(&allowed) < threads)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(cpu, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

// A word that threads wait on: they spin briefly, then sleep. std::atomic::wait would do, but it
// keeps process-wide state that is stale after fork.
class alignas(64) Signal {
 public:
  std::atomic<uint32_t> value{0};

  template <class Ready>
  uint32_t Await(Ready ready) {
    std::chrono::steady_clock::time_point deadline;
    for (int64_t spins = 1;; ++spins) {
      const uint32_t seen = value.load();
      if (ready(seen)) return seen;
      Pause();
      if (spins % kSpinsPerYield != 0) continue;
      const auto now = std::chrono::steady_clock::now();
      if (spins == kSpinsPerYield) deadline = now + kSpinTime;
      if (now < deadline) {
        sched_yield();  // The thread that we wait for may need this CPU.
        continue;
      }
      ++sleepers_;
      syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, seen, nullptr);
      --sleepers_;
      spins = 0;
    }
  }

  void Wake() {
    if (sleepers_.load() != 0) syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  std::atomic<uint32_t> sleepers_{0};
};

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

// A job is open while `phase_` is odd. A worker counts itself into `inside_` and then checks that
// the job is still open. The submitter closes the job once every task is claimed, and waits only
// for those inside, so a worker that is asleep or preempted delays nobody.
class ThreadPool::Crew {
 public:
  explicit Crew(int size) : shares_(size) {
    try {
      for (int worker = 1; worker < size; ++worker)
        threads_.emplace_back(&Crew::Serve, this, worker);
    } catch (const std::system_error&) {
      return;  // The system allows no more threads. The others take over their shares.
    }
  }

  ~Crew() {
    stopping_ = true;
    ++phase_.value;
    phase_.Wake();
    for (std::thread& thread : threads_) thread.join();
  }

  uint64_t generation() const { return generation_; }

  std::exception_ptr Run(int64_t tasks, const void* closure, TaskFunction function) {
    phase_.closure.store(closure, std::memory_order_relaxed);
    phase_.function = function;
    phase_.submitter_cpu.store(sched_getcpu(), std::memory_order_relaxed);
    const int64_t size = std::ssize(shares_);
    for (int64_t worker = 0; worker < size; ++worker) {
      shares_[worker].next.store((tasks * worker + size - 1) / size, std::memory_order_relaxed);
      shares_[worker].end = (tasks * (worker + 1) + size - 1) / size;
    }
    ++phase_.value;
    phase_.Wake();
    Work(0);
    ++phase_.value;
    inside_.Await([](uint32_t count) { return count == 0; });
    failed_.store(false, std::memory_order_relaxed);
    return std::exchange(failure_, nullptr);
  }

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  // The job is in the cache line that announces it.
  struct Phase : Signal {
    std::atomic<const void*> closure{nullptr};
    TaskFunction function = nullptr;
    std::atomic<int> submitter_cpu{-1};
  };

  // Each line from another core takes up to 200 ns, so they are asked for all at once. What a
  // closure refers to mostly lies near it on the submitter's stack.
  void PrefetchJob(int worker) {
    __builtin_prefetch(&shares_[worker], 1);
    const auto* closure = static_cast<const char*>(phase_.closure.load(std::memory_order_relaxed));
    for (int line = 0; line < 8; ++line) __builtin_prefetch(closure + 64 * line);
  }

  void Serve(int worker) {
    uint32_t served = 0;
    while (true) {
      served = phase_.Await([&](uint32_t phase) { return phase % 2 == 1 && phase != served; });
      if (stopping_) return;
      const int taken = phase_.submitter_cpu.load(std::memory_order_relaxed);
      if (sched_getcpu() == taken) LeaveCpu(taken, static_cast<int>(shares_.size()));
      PrefetchJob(worker);
      const JobWatch watch(failed_);
      ++inside_.value;
      if (phase_.value.load() == served) Work(worker);
      if (--inside_.value == 0) inside_.Wake();
    }
  }

  void Work(int worker) noexcept {
    try {
      for (size_t turn = 0; turn < shares_.size(); ++turn) {
        Share& share = shares_[(worker + turn) % shares_.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          ThrowIfInterrupted();
          const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
          if (task < share.end)
            phase_.function(phase_.closure.load(std::memory_order_relaxed), task, worker);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  Phase phase_;
  Signal inside_;
  std::vector<Share> shares_;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  const uint64_t generation_ = ProcessGeneration();
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool(int threads) : size_(threads) {}

ThreadPool::~ThreadPool() { AbandonInheritedCrew(); }

// Its threads exist only in the parent process, so it can be neither used nor destroyed.
void ThreadPool::AbandonInheritedCrew() {
  if (crew_ && crew_->generation() != ProcessGeneration()) std::ignore = crew_.release();
}

void ThreadPool::Submit(int64_t tasks, const void* closure, TaskFunction function) {
  const std::unique_lock held(crew_lock_, std::try_to_lock);
  if (!held) {
    for (int64_t task = 0; task < tasks; ++task) function(closure, task, 0);
    return;
  }
  AbandonInheritedCrew();
  if (!crew_) crew_ = std::make_unique<Crew>(size_);
  if (const std::exception_ptr failure = crew_->Run(tasks, closure, function)) {
    std::rethrow_exception(failure);
  }
}

}  // namespace rt2
