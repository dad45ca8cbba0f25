#include "runtime_rt2/npu/driver_call.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "runtime_rt2/base/error.h"

namespace rt2 {
namespace {

using namespace std::chrono_literals;

// A device that hangs must not keep the process alive.
constexpr auto kLongestWait = 10s;

std::atomic<int> calls = 0;
thread_local int own_calls = 0;  // A driver may itself call exit.
std::atomic<bool> exiting = false;

[[maybe_unused]] const int kForkHook = pthread_atfork(nullptr, nullptr, [] { calls = own_calls; });

void AwaitCalls() {
  if (exiting.exchange(true)) return;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  while (calls > own_calls && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(1ms);
}

bool Admit() {
  ++calls;
  if (!exiting) return true;
  --calls;
  return false;
}

}  // namespace

DriverCall::DriverCall(std::once_flag& first) : first_(first), admitted_(Admit()) {
  if (admitted_) ++own_calls;
}

DriverCall::~DriverCall() {
  if (!admitted_) return;
  // The last handler runs first, so this precedes the end of all that the call has set up.
  std::call_once(first_, [] { std::atexit(AwaitCalls); });
  --own_calls;
  --calls;
}

void DriverCall::RequireAdmitted() const {
  if (admitted_) return;
  // A detached thread ends with the process meanwhile. One that is being joined must come back.
  std::this_thread::sleep_for(1s);
  throw Error(Code::kUnsupported,
              "the process is exiting, which closes its NPUs; finish all runs before main returns");
}

}  // namespace rt2
