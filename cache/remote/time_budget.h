#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/process.h"

namespace cache {

// How much longer a remote may keep this build waiting: 1.5 s over all rounds, to which bulky files
// add time as they move.
class TimeBudget {
 public:
  void StartRound() { deadline_ = Now() + seconds_left_; }
  void EndRound() {
    seconds_left_ = std::min(deadline_ - Now(), std::max(seconds_left_, kSeconds));
  }
  void Extend() { seconds_left_ = kMaxSavedSeconds; }

  int MillisecondsLeft() const {  // Throws if there are none.
    const double seconds = deadline_ - Now();
    if (seconds <= 0) throw rt2::Error(rt2::Code::kIo, "it is too slow");
    return static_cast<int>(seconds * 1000) + 1;
  }
  void Earn(uint64_t bytes_moved) {
    const double earned = static_cast<double>(bytes_moved) / kFairBytesPerSecond;
    deadline_ = std::min(deadline_ + earned, Now() + kMaxSavedSeconds);
  }

 private:
  static constexpr double kSeconds = 1.5;
  static constexpr double kFairBytesPerSecond = 2e6;
  // Buffers take a large file at once, and then nothing seems to move while they drain.
  static constexpr double kMaxSavedSeconds = 10;

  static double Now() { return std::chrono::duration<double>(rt2::CoarseTime()).count(); }

  double seconds_left_ = kSeconds;
  double deadline_ = 0;
};

}  // namespace cache
