#include "cache/local/faults.h"

#include <array>
#include <csetjmp>
#include <csignal>
#include <mutex>
#include <utility>

#include "cache/base/system.h"

namespace cache {
namespace {

constexpr std::array kFaults = {SIGSEGV, SIGBUS, SIGFPE};

std::array<struct sigaction, kFaults.size()> outer_actions;
thread_local sigjmp_buf* way_out = nullptr;

void RestoreHandlers() {
  for (size_t i = 0; i < kFaults.size(); ++i) sigaction(kFaults[i], &outer_actions[i], nullptr);
}

void OnFault(int /*signal*/) {
  if (way_out != nullptr) siglongjmp(*way_out, 1);
  RestoreHandlers();  // Another thread's fault: it repeats on return, and reaches its owner.
}

}  // namespace

void CatchingFaults(const std::function<void()>& body) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  sigjmp_buf target;
  struct sigaction action = {};
  action.sa_handler = OnFault;
  for (size_t i = 0; i < kFaults.size(); ++i) sigaction(kFaults[i], &action, &outer_actions[i]);
  if (sigsetjmp(target, 1) == 0) {
    way_out = &target;
    body();
    way_out = nullptr;
  }
  RestoreHandlers();
  if (std::exchange(way_out, nullptr) != nullptr) throw Damaged("LMDB faulted on it");
}

}  // namespace cache
