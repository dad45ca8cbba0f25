#include "runtime_rt2/threads/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <thread>
#include <vector>

namespace rt2 {
namespace {

// Whether each task ran once, and no worker number was in use twice at a time.
bool RunsEachTaskOnce(ThreadPool& pool, int64_t tasks) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<bool>> busy(pool.size());
  std::atomic<bool> shared = false;
  pool.ParallelFor(tasks, [&](int64_t task, int worker) {
    if (busy.at(worker).exchange(true)) shared = true;
    ++runs[task];
    busy[worker] = false;
  });
  return !shared && std::ranges::count(runs, 1) == tasks;
}

TEST(ThreadPool, ServesManySubmittersAtOnce) {
  ThreadPool pool(3);
  std::vector<std::jthread> submitters;
  for (int i = 0; i < 4; ++i) {
    submitters.emplace_back([&] {
      for (int job = 0; job < 2000; ++job) ASSERT_TRUE(RunsEachTaskOnce(pool, job % 70));
    });
  }
}

TEST(ThreadPool, WakesItsWorkersAndPassesOnWhatTheyThrow) {
  ThreadPool pool(2);
  std::atomic<bool> worker_came = false;
  const auto body = [&](int64_t, int worker) {
    if (worker == 0) return worker_came.wait(false);
    worker_came = true;
    worker_came.notify_all();
    throw std::runtime_error("from a worker");
  };
  EXPECT_THROW(pool.ParallelFor(2, body), std::runtime_error);
  EXPECT_TRUE(RunsEachTaskOnce(pool, 100));
}

TEST(ThreadPool, DefaultSizeFollowsAffinity) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(AvailableCpus(), 1);
  }).join();
}

}  // namespace
}  // namespace rt2
