#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include "runtime_rt2/base/error.h"

namespace cache {

// How much longer a remote may keep this build waiting: 1.5 s over all rounds, to which bulky files
// add time as they move.
class Patience {
 public:
  // Throws if there are none. A round's first call starts the clock.
  int MillisecondsLeft() {
    Charge();
    if (seconds_left_ <= 0) throw rt2::Error(rt2::Code::kIo, "it is too slow");
    return static_cast<int>(seconds_left_ * 1000) + 1;
  }
  void Earn(uint64_t bytes_moved) {
    const double earned = static_cast<double>(bytes_moved) / kFairBytesPerSecond;
    seconds_left_ = std::min(seconds_left_ + earned, kMostSavedSeconds);
  }
  void EndRound() {
    Charge();
    seconds_left_ = std::min(seconds_left_, kSeconds);
    last_charged_.reset();
  }

 private:
  static constexpr double kSeconds = 1.5;
  static constexpr double kFairBytesPerSecond = 2e6;
  // Buffers take a large file at once, and then nothing seems to move while they drain.
  static constexpr double kMostSavedSeconds = 10;

  void Charge() {
    const auto now = std::chrono::steady_clock::now();
    seconds_left_ -= std::chrono::duration<double>(now - last_charged_.value_or(now)).count();
    last_charged_ = now;
  }

  double seconds_left_ = kSeconds;
  std::optional<std::chrono::steady_clock::time_point> last_charged_;
};

}  // namespace cache
