#include "runtime_rt2/executor/default_options.h"

#include <algorithm>
#include <charconv>
#include <string>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/executor/open_device.h"
#include "runtime_rt2/threads/runtime.h"

namespace rt2 {
namespace {

// 0 if the variable is not set.
uint64_t NumberInEnvironment(const char* variable) {
  const std::string text = Environment(variable);
  if (text.empty()) return 0;
  const char* end = text.data() + text.size();
  uint64_t number = 0;
  const std::from_chars_result parsed = std::from_chars(text.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    throw Error(Code::kInvalidArgument, "{} is '{}'; expected a whole number", variable, text);
  }
  return number;
}

}  // namespace

ModelOptions WithDefaults(ModelOptions options) {
  if (options.threads == 0) {
    options.threads =
        static_cast<int>(std::min<uint64_t>(NumberInEnvironment("RT2_THREADS"), kMaxThreads));
  }
  if (options.threads == 0) options.threads = std::min(AvailableCpus(), kMaxThreads);
  if (options.threads < 0 || options.threads > kMaxThreads) {
    throw Error(Code::kInvalidArgument, "threads is {}; expected 1 to {}, or 0 for all CPUs",
                options.threads, kMaxThreads);
  }
  options.device = DeviceNameOrDefault(options.device);
  if (options.memory_limit == 0) options.memory_limit = NumberInEnvironment("RT2_MEMORY_LIMIT");
  if (options.memory_limit == 0) options.memory_limit = AvailableMemory();
  return options;
}

// Threads beyond the CPUs only cost time and scratch memory. A few are allowed all the same, so
// that a small machine can divide work as a larger one does.
int UsableThreads(int threads) {
  constexpr int kAlwaysAllowed = 8;
  return threads <= kAlwaysAllowed ? threads
                                   : std::min(threads, std::max(AvailableCpus(), kAlwaysAllowed));
}

}  // namespace rt2
