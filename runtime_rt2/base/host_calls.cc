#include "runtime_rt2/base/host_calls.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace rt2 {
namespace {

std::atomic<bool> have_ended = false;
std::atomic<int> running = 0;

[[maybe_unused]] const int kForkHook = pthread_atfork(nullptr, nullptr, [] { running = 0; });

// It counts first, so that either the call sees the end or the end sees the call.
bool Begin() {
  ++running;
  return !have_ended;
}

}  // namespace

HostCall::HostCall() : is_allowed_(Begin()) {}

HostCall::~HostCall() { --running; }

void EndHostCalls() {
  have_ended = true;
  // One that never returns must not keep the program from ending.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  while (running > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace rt2
