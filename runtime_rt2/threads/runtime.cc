#include "runtime_rt2/threads/runtime.h"

#include <pthread.h>

#include <algorithm>
#include <bitset>
#include <exception>
#include <optional>
#include <thread>
#include <utility>

#include "runtime_rt2/base/cgroup.h"
#include "runtime_rt2/threads/affinity.h"
#include "runtime_rt2/threads/job.h"
#include "runtime_rt2/threads/waiting.h"
#include "runtime_rt2/threads/worker_scratch.h"

namespace rt2 {
namespace {

using std::chrono::microseconds;

constexpr auto kRelaxed = std::memory_order_relaxed;

// Counting the callers takes a cache miss for each, so it is done less often if they are many.
constexpr microseconds kRebalanceInterval{100};
constexpr microseconds kRebalanceIntervalPerTeam{1};
// A caller that has run beside another keeps its CPU for this long, since it is likely to be
// preparing its next run there. Callers that only take turns lose nothing by this.
constexpr microseconds kCallerHoldTime{1000};
constexpr std::chrono::seconds kStartRetryTime{1};
// Each worker that is woken wakes as many more, so that no thread makes all the system calls.
constexpr int kWakeFanOut = 2;

std::atomic<Runtime*> the_runtime = nullptr;

// Neither has a destructor, so that a static object's destructor can still run a model.
thread_local void* this_threads_team = nullptr;
thread_local bool is_worker = false;

[[maybe_unused]] const int kForkHook = pthread_atfork(nullptr, nullptr, [] {
  the_runtime = nullptr;
  this_threads_team = nullptr;
  is_worker = false;
});

// Its value is the flag by which a thread holds its team.
const std::optional<pthread_key_t> kThreadEnd = []() noexcept -> std::optional<pthread_key_t> {
  const auto release = [](void* has_thread) {
    this_threads_team = nullptr;
    *static_cast<std::atomic<bool>*>(has_thread) = false;
  };
  pthread_key_t key = 0;
  return pthread_key_create(&key, release) == 0 ? std::optional(key) : std::nullopt;
}();

template <class T>
void StoreIfChanged(std::atomic<T>& word, T value) {
  if (word.load(kRelaxed) != value) word = value;
}

}  // namespace

// Never destroyed: when its thread ends, it passes to the next new one.
struct Runtime::Team {
  Team(Runtime& runtime, size_t index) : runtime(runtime), index(index) {}

  JobSlot job;

  // Only the caller writes this line.
  alignas(64) std::atomic<int> threads{0};  // Of its run; 0 between runs.
  Runtime& runtime;
  const size_t index;
  bool in_job = false;

  // Written under the lock, and seldom.
  alignas(64) std::atomic<bool> active{false};  // Whether its caller counts against the budget.
  std::atomic<int> vacancy{1};                  // The lowest worker number that nobody has.

  alignas(64) std::atomic<bool> has_thread{false};
  // The rest needs the lock.
  bool on_worker = false;  // A task that runs a model takes no further CPU.
  bool running = false;
  uint32_t phase_at_rebalance = 0;
  Clock::time_point held_until;
  std::bitset<kMaxThreads + 1> taken;  // By worker number.
};

struct alignas(64) Runtime::Worker {
  Futex has_team;
  Team* team = nullptr;
  int number = 0;
};

Runtime::Caller::Caller(int threads)
    : team_(TeamOfThisThread()), outer_threads_(team_.threads.load(kRelaxed)) {
  team_.threads.store(threads, kRelaxed);
}

Runtime::Caller::~Caller() { team_.threads.store(outer_threads_, kRelaxed); }

size_t Runtime::Caller::index() const { return team_.index; }

void Runtime::Caller::Run(const Job& job) const {
  if (team_.in_job) {
    for (int64_t task = 0; task < job.tasks; ++task) job.function(job.closure, task, 0);
    return;
  }
  Runtime& runtime = team_.runtime;
  team_.job.Open(job);
  team_.in_job = true;
  bool first = true;
  team_.job.Work(0, [&] {
    // Looking again before each task lets a long job gain the CPUs that other runs give up.
    if (!std::exchange(first, false) && team_.vacancy >= job.threads) return;
    runtime.RebalanceIfDue(team_);
    runtime.Recruit(team_);
  });
  team_.in_job = false;
  if (const std::exception_ptr failure = team_.job.Close()) std::rethrow_exception(failure);
}

Runtime::Runtime() = default;

Runtime& Runtime::Get() {
  Runtime* runtime = the_runtime;
  if (runtime != nullptr) return *runtime;
  std::unique_ptr<Runtime> fresh(new Runtime);
  return the_runtime.compare_exchange_strong(runtime, fresh.get()) ? *fresh.release() : *runtime;
}

Runtime::Team& Runtime::TeamOfThisThread() {
  if (this_threads_team == nullptr) this_threads_team = &Get().AcquireTeam();
  return *static_cast<Team*>(this_threads_team);
}

Runtime::Team& Runtime::AcquireTeam() {
  const std::scoped_lock lock(mutex_);
  const auto unused = std::ranges::find_if(teams_, [](auto& team) { return !team->has_thread; });
  Team& team = unused != teams_.end()
                   ? **unused
                   : *teams_.emplace_back(std::make_unique<Team>(*this, teams_.size()));
  demands_.reserve(teams_.capacity());
  team.has_thread = true;
  team.on_worker = is_worker;
  if (kThreadEnd) pthread_setspecific(*kThreadEnd, &team.has_thread);
  return team;
}

void Runtime::RebalanceIfDue(Team& team) {
  const Clock::time_point now = Clock::now();
  if (!team.active || team.threads.load(kRelaxed) > budget_) {
    const std::scoped_lock lock(mutex_);
    Rebalance(now);
  } else if (now >= next_rebalance_.load(kRelaxed)) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) Rebalance(now);
  }
}

void Runtime::Rebalance(Clock::time_point now) {
  next_rebalance_.store(now + kRebalanceInterval + kRebalanceIntervalPerTeam * std::ssize(teams_),
                        kRelaxed);
  int running = 0, budget = 0;
  for (const std::unique_ptr<Team>& team : teams_) {
    const int threads = team->threads.load(kRelaxed);
    team->running = threads > 0;
    running += team->running;
    budget = std::max(budget, threads);
  }
  int callers = 0;
  demands_.clear();
  for (const std::unique_ptr<Team>& team : teams_) {
    if (team->running && running > 1) team->held_until = now + kCallerHoldTime;
    const bool active = team->running || now < team->held_until;
    StoreIfChanged(team->active, active);
    if (!active) continue;
    callers += !team->on_worker;
    const uint32_t phase = team->job.phase();
    if (std::exchange(team->phase_at_rebalance, phase) != phase || JobSlot::IsOpen(phase))
      demands_.push_back(team->job.threads() - 1);
  }
  // It takes reading several files, which a lone caller's first result is spared.
  if (cpus_ == 0 && (running > 1 || members_ >= budget))
    cpus_ = static_cast<int>(std::max<int64_t>(CpusWithinQuota(ProcessCpus()), 1));
  budget = std::max(budget, cpus_);
  const int spare = std::max(budget - callers, 0);
  StoreIfChanged(budget_, budget);
  StoreIfChanged(spare_cpus_, spare);
  StoreIfChanged(team_limit_, FairTeamLimit(demands_, spare));
}

bool Runtime::CanRecruit(const Team& team) const {
  const int number = team.vacancy;
  return number < team.job.threads() && number <= team_limit_ && members_ < spare_cpus_ &&
         team.active;
}

void Runtime::Recruit(Team& team) {
  for (int woken = 0; woken < kWakeFanOut && CanRecruit(team); ++woken) {
    std::unique_lock lock(mutex_);
    if (!CanRecruit(team)) return;
    // In order, so that a lone caller's workers get the numbers that they had before they slept.
    const auto asleep = std::ranges::find(workers_, nullptr, &Worker::team);
    Worker* worker = asleep != workers_.end() ? asleep->get() : StartWorker();
    if (worker == nullptr) return;
    Join(*worker, team);
    lock.unlock();
    worker->has_team.Wake();
  }
}

// Null if the system allows no more threads. The others then take over the tasks.
Runtime::Worker* Runtime::StartWorker() {
  if (Clock::now() < next_start_) return nullptr;
  try {
    workers_.reserve(workers_.size() + 1);
    auto worker = std::make_unique<Worker>();
    std::thread([this, self = worker.get(), budget = budget_.load()] {
      is_worker = true;
      WidenAffinity(budget);
      Serve(*self);
    }).detach();
    return workers_.emplace_back(std::move(worker)).get();
  } catch (const std::exception&) {
    next_start_ = Clock::now() + kStartRetryTime;
    return nullptr;
  }
}

void Runtime::Join(Worker& worker, Team& team) {
  worker.team = &team;
  worker.number = team.vacancy;
  team.taken.set(worker.number);
  int vacancy = worker.number + 1;
  while (team.taken[vacancy]) ++vacancy;
  team.vacancy = vacancy;
  ++members_;
  worker.has_team.value = 1;
}

void Runtime::Leave(Worker& worker) {
  Team& team = *std::exchange(worker.team, nullptr);
  team.taken.reset(worker.number);
  team.vacancy = std::min(team.vacancy.load(), worker.number);
  --members_;
  worker.has_team.value = 0;
}

bool Runtime::MustLeave(const Worker& worker) const {
  return !worker.team->active || worker.number > team_limit_ || members_ > spare_cpus_;
}

void Runtime::Serve(Worker& worker) {
  while (true) {
    worker.has_team.SleepUntil(1);
    Recruit(*worker.team);
    while (Reassign(worker, /*idle=*/!HelpTeam(worker))) continue;
    TrimWorkerScratch();
  }
}

// Returns true when the worker must leave, and false when its team has had no use for it.
bool Runtime::HelpTeam(const Worker& worker) const {
  JobSlot& job = worker.team->job;
  uint32_t phase = 0;
  for (uint32_t served = 0;; served = phase) {
    bool leaves = false;
    const auto has_news = [&] {
      leaves = MustLeave(worker);
      phase = job.phase();
      return leaves || (JobSlot::IsOpen(phase) && phase != served && worker.number < job.threads());
    };
    if (!SpinUntil(has_news) || leaves) return leaves;
    job.Help(phase, worker.number);
  }
}

// Whether the worker has a team afterwards.
bool Runtime::Reassign(Worker& worker, bool idle) {
  const std::scoped_lock lock(mutex_);
  if (!idle && !MustLeave(worker)) return true;  // Another has made room.
  Leave(worker);
  // A job that opens too late to be seen here sees the vacancy.
  for (const std::unique_ptr<Team>& team : teams_) {
    if (!team->job.WantsHelp() || !CanRecruit(*team)) continue;
    Join(worker, *team);
    return true;
  }
  return false;
}

int FairTeamLimit(std::span<const int> demands, int workers) {
  const auto taken = [&](int limit) {
    int sum = 0;
    for (const int demand : demands) sum += std::min(demand, limit);
    return sum;
  };
  if (demands.size() <= 1 || taken(workers) <= workers) return workers;
  int limit = workers / static_cast<int>(demands.size());
  while (taken(limit) < workers) ++limit;
  return limit;
}

}  // namespace rt2
