// The process's one pool of worker threads, which serves any number of runs at once.
//
// Each calling thread has a team, as in OpenMP: itself, and the workers that watch its jobs. A
// worker keeps its team and its number there from job to job, so posting a job takes no lock, and
// the worker meets the data that it last wrote. When it has had no job for a while, or the pool
// needs it elsewhere, it joins a team that is short of workers, or else sleeps.
//
// Callers and the workers in teams together keep within a budget: the CPUs, or the `threads` of a
// run if those are more. A worker is started only when there is room for it and none is asleep.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace rt2 {

struct Job;

inline constexpr int kMaxThreads = 1024;  // Of one job.

class Runtime {
  struct Team;
  struct Worker;

 public:
  // While one lives, its thread counts as keeping a CPU busy. It writes nothing that other callers
  // read often, so that short runs on many threads do not slow one another.
  class Caller {
   public:
    // `threads` is the most that its run may use.
    explicit Caller(int threads);
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller();

    // Small, and different for each living thread.
    size_t index() const;

    // Runs the job with whatever workers can be spared, and rethrows what a task threw.
    void Run(const Job& job) const;

   private:
    Team& team_;
    int outer_threads_;
  };

 private:
  using Clock = std::chrono::steady_clock;

  Runtime();
  // Never destroyed. A forked child abandons it, with the threads that it lacks, and makes another.
  static Runtime& Get();
  static Team& TeamOfThisThread();
  Team& AcquireTeam();

  void RebalanceIfDue(Team& team);
  bool CanRecruit(const Team& team) const;
  void Recruit(Team& team);
  bool MustLeave(const Worker& worker) const;
  void Serve(Worker& worker);
  bool HelpTeam(const Worker& worker) const;
  bool Reassign(Worker& worker, bool idle);

  // These need the lock.
  void Rebalance(Clock::time_point now);
  Worker* StartWorker();
  void Join(Worker& worker, Team& team);
  void Leave(Worker& worker);

  // Spinning workers read this line. It is written under the lock, and only to change it.
  alignas(64) std::atomic<int> budget_{0};
  std::atomic<int> spare_cpus_{0};  // The budget, less the callers.
  std::atomic<int> team_limit_{0};  // The most workers in one team.
  std::atomic<int> members_{0};     // The workers in all teams.

  alignas(64) std::atomic<Clock::time_point> next_rebalance_{};

  alignas(64) std::mutex mutex_;
  std::vector<std::unique_ptr<Team>> teams_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<int> demands_;
  Clock::time_point next_start_;  // After the system has refused a thread.
  int cpus_ = 0;                  // Measured when it first matters.
};

// The least limit on the size of a team under which teams that ask for `demands` workers take all
// of `workers`. If they ask for fewer in all, it is `workers`.
int FairTeamLimit(std::span<const int> demands, int workers);

}  // namespace rt2
