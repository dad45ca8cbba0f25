#include "cache/local/containment.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <mutex>

#include "cache/system.h"

namespace cache {
namespace {

constexpr std::array kFaults = {SIGSEGV, SIGBUS, SIGFPE};

// The child's report is one of these, and then a message.
constexpr char kSucceeded = '+';
constexpr char kFailed = '-';
constexpr char kFoundDamage = '!';

std::array<struct sigaction, kFaults.size()> outer_actions;
thread_local sigjmp_buf* way_out = nullptr;

void RestoreHandlers() {
  for (size_t i = 0; i < kFaults.size(); ++i) sigaction(kFaults[i], &outer_actions[i], nullptr);
}

void OnFault(int /*signal*/) {
  AbandonCall();
  RestoreHandlers();  // Another thread's fault: it repeats on return, and reaches its owner.
}

class FaultHandlers {
 public:
  explicit FaultHandlers(sigjmp_buf& target) {
    way_out = &target;
    struct sigaction action = {};
    action.sa_handler = OnFault;
    for (size_t i = 0; i < kFaults.size(); ++i) sigaction(kFaults[i], &action, &outer_actions[i]);
  }
  FaultHandlers(const FaultHandlers&) = delete;
  FaultHandlers& operator=(const FaultHandlers&) = delete;
  ~FaultHandlers() {
    RestoreHandlers();
    way_out = nullptr;
  }
};

void DieQuietlyOnTrouble(unsigned most_cpu_seconds) {
  prctl(PR_SET_DUMPABLE, 0);
  const Descriptor nowhere("/dev/null", O_WRONLY);
  dup2(nowhere.number(), STDERR_FILENO);
  for (const int fault : kFaults) std::signal(fault, SIG_DFL);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then an error like a full disk.
  const rlimit limit = {most_cpu_seconds, most_cpu_seconds};
  setrlimit(RLIMIT_CPU, &limit);
}

std::string Outcome(const std::function<void()>& body) {
  try {
    body();
    return {kSucceeded};
  } catch (const Damaged& error) {
    return kFoundDamage + std::string(error.what());
  } catch (const std::exception& error) {
    return kFailed + std::string(error.what());
  }
}

}  // namespace

void CatchingFaults(const std::function<void()>& body) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  sigjmp_buf target;
  const FaultHandlers handlers(target);
  if (sigsetjmp(target, 1) != 0) throw Damaged("LMDB faulted while reading it");
  body();
}

void AbandonCall() {
  if (way_out != nullptr) siglongjmp(*way_out, 1);
}

void InChildProcess(unsigned most_cpu_seconds, const std::function<void()>& body) {
  // The report comes through a pipe, because a host program may reap children itself.
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) ThrowSystemError("open", "a pipe", errno);
  const Descriptor reader(ends[0]);
  const pid_t child = fork();
  const int cause = errno;
  if (child == 0) {
    DieQuietlyOnTrouble(most_cpu_seconds);
    const std::string outcome = Outcome(body);
    _exit(write(ends[1], outcome.data(), outcome.size()) < 0 ? 1 : 0);
  }
  close(ends[1]);
  if (child < 0) ThrowSystemError("start", "the cache's writer", cause);
  const std::string outcome = reader.Read(4096);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (outcome.empty()) throw Damaged("LMDB faulted while writing it");
  if (outcome[0] == kFoundDamage) throw Damaged(outcome.substr(1));
  if (outcome[0] == kFailed) throw rt2::Error(rt2::Code::kIo, "{}", outcome.substr(1));
}

}  // namespace cache
