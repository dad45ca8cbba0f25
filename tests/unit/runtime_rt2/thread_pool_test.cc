#include "runtime_rt2/threads/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <latch>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "runtime_rt2/base/host.h"
#include "runtime_rt2/threads/affinity.h"
#include "runtime_rt2/threads/runtime.h"
#include "runtime_rt2/threads/worker_scratch.h"

namespace rt2 {
namespace {

constexpr int kManyThreads = 64;

int64_t ThreadCount() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

// A forked child has one thread, and a pool that nothing has used.
void InNewProcess(const std::function<void()>& test) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    test();
    std::fflush(stdout);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

// Whether each task ran once, and each worker number was one thread's throughout.
bool RunsEachTaskOnce(ThreadPool pool, int64_t tasks) {
  std::vector<int> runs(tasks);
  std::vector<std::thread::id> threads(std::min<int64_t>(tasks, pool.size()));
  std::atomic<bool> shared = false;
  pool.ParallelFor(tasks, [&](int64_t task, int worker) {
    const std::thread::id before = std::exchange(threads.at(worker), std::this_thread::get_id());
    if (before != std::thread::id() && before != threads[worker]) shared = true;
    ++runs[task];
    if (task % 16 == 0) std::this_thread::yield();  // So that others come, however few the CPUs.
  });
  return !shared && std::ranges::count(runs, 1) == tasks;
}

// Returns only if each task gets a thread of its own.
void Gather(
    ThreadPool pool, int tasks, std::latch& all,
    const std::function<void(int)>& visit = [](int) {}) {
  pool.ParallelFor(tasks, [&](int64_t, int worker) {
    visit(worker);
    all.arrive_and_wait();
  });
}

TEST(ThreadPool, ServesManyCallersAtOnce) {
  std::vector<std::jthread> callers;
  for (const int threads : {2, 3, 8, kManyThreads, kManyThreads}) {
    callers.emplace_back([threads] {
      for (int job = 0; job < 210; ++job)
        ASSERT_TRUE(RunsEachTaskOnce(ThreadPool(threads), job % 70));
    });
  }
}

TEST(ThreadPool, StartsOnlyTheWorkersThatAJobCanUse) {
  InNewProcess([] {
    ThreadPool limited(kManyThreads);
    limited.Limit(2);
    EXPECT_TRUE(RunsEachTaskOnce(limited, 1000));
    EXPECT_EQ(ThreadCount(), 2);
    for (int job = 0; job < 100; ++job) EXPECT_TRUE(RunsEachTaskOnce(ThreadPool(kManyThreads), 3));
    EXPECT_EQ(ThreadCount(), 3);
    std::latch all(kManyThreads);
    Gather(ThreadPool(kManyThreads), kManyThreads, all);
    EXPECT_EQ(ThreadCount(), kManyThreads);
  });
}

TEST(ThreadPool, CallersThatTakeTurnsGetAllTheSameWorkers) {
  InNewProcess([] {
    std::mutex mutex;
    std::set<pid_t> workers;
    std::set<std::byte*> scratch;
    for (int turn = 0; turn < 12; ++turn) {
      std::jthread([&] {
        std::latch all(kManyThreads);
        Gather(ThreadPool(kManyThreads), kManyThreads, all, [&](int worker) {
          if (worker == 0) return;
          const std::scoped_lock lock(mutex);
          workers.insert(gettid());
          scratch.insert(WorkerScratch(4096));
        });
      }).join();
    }
    EXPECT_EQ(workers.size(), kManyThreads - 1);
    EXPECT_EQ(scratch.size(), kManyThreads - 1);
  });
}

TEST(ThreadPool, RunsShareTheWorkers) {
  InNewProcess([] {
    constexpr int kRuns = 4;
    std::latch all(kManyThreads);
    std::vector<std::jthread> callers;
    for (int run = 0; run < kRuns; ++run)
      callers.emplace_back([&] { Gather(ThreadPool(kManyThreads), kManyThreads / kRuns, all); });
  });
}

TEST(ThreadPool, AJobGetsNoWorkerUntilAnotherCallerFreesACpu) {
  InNewProcess([] {
    const int others = std::max(AvailableCpus(), 2) - 1;
    std::latch running(others), finish(1);
    std::vector<std::jthread> callers;
    for (int i = 0; i < others; ++i) {
      callers.emplace_back([&] {
        const Runtime::Caller caller(1);
        running.count_down();
        finish.wait();
      });
    }
    running.wait();
    std::atomic<bool> helped = false;
    ThreadPool(2).ParallelFor(30'000, [&](int64_t task, int worker) {
      if (worker != 0) helped = true;
      if (worker == 0 && task == 10) {
        EXPECT_EQ(ThreadCount(), 1 + others);
        finish.count_down();
      }
      if (!helped) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
    EXPECT_TRUE(helped);
  });
}

TEST(ThreadPool, TeamsThatAskForLittleLeaveTheRestToTheOthers) {
  EXPECT_EQ(FairTeamLimit(std::vector{63, 63}, 62), 31);
  EXPECT_EQ(FairTeamLimit(std::vector{1, 63, 63}, 61), 30);
  EXPECT_EQ(FairTeamLimit(std::vector{3, 3, 3}, 1), 1);
  EXPECT_EQ(FairTeamLimit(std::vector{1, 2}, 62), 62);
  EXPECT_EQ(FairTeamLimit(std::vector{1, 1}, 0), 0);
}

TEST(ThreadPool, ATaskMayRunAJobOfItsOwn) {
  ThreadPool(8).ParallelFor(
      40, [](int64_t task, int) { EXPECT_TRUE(RunsEachTaskOnce(ThreadPool(8), task)); });
}

TEST(ThreadPool, PassesOnWhatAWorkerThrows) {
  InNewProcess([] {
    std::latch worker_came(1);
    const auto body = [&](int64_t, int worker) {
      if (worker == 0) return worker_came.wait();
      worker_came.count_down();
      throw std::runtime_error("from a worker");
    };
    EXPECT_THROW(ThreadPool(2).ParallelFor(2, body), std::runtime_error);
    EXPECT_TRUE(RunsEachTaskOnce(ThreadPool(2), 100));
  });
}

bool IsAsleep(pid_t thread) {
  std::string stat;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), stat);
  return stat.at(stat.rfind(')') + 2) == 'S';
}

TEST(ThreadPool, AWorkerSleepsWhileTheCallerFinishesALongTask) {
  InNewProcess([] {
    std::atomic<bool> caller_came = false;
    std::atomic<pid_t> helper = 0;
    ThreadPool(2).ParallelFor(2, [&](int64_t, int worker) {
      if (worker != 0) {
        while (!caller_came) std::this_thread::yield();
        helper = gettid();
        return;
      }
      caller_came = true;
      while (helper == 0 || !IsAsleep(helper))
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
  });
}

void KeepToOneCpu() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
}

TEST(ThreadPool, APinnedCallerDoesNotPinTheWorkers) {
  InNewProcess([] {
    const int cpus = AffinityCpus();
    std::jthread([&] {
      KeepToOneCpu();
      std::latch all(2);
      Gather(ThreadPool(2), 2, all,
             [&](int worker) { EXPECT_EQ(AffinityCpus(), worker == 0 ? 1 : cpus); });
    }).join();
  });
}

TEST(ThreadPool, APinnedThreadCountsTheCpusOfTheProcess) {
  const int cpus = AffinityCpus();
  std::jthread([&] {
    KeepToOneCpu();
    EXPECT_EQ(ProcessCpus(), cpus);
  }).join();
}

TEST(ThreadPool, DefaultSizeFollowsAffinity) {
  std::jthread([] {
    KeepToOneCpu();
    EXPECT_EQ(AvailableCpus(), 1);
  }).join();
}

}  // namespace
}  // namespace rt2
