// Facts about the running process.
#pragma once

#include <chrono>
#include <ctime>
#include <string>

namespace rt2 {

// A steady time that is right to some milliseconds, and much quicker to read than steady_clock.
inline std::chrono::nanoseconds CoarseTime() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

// The absolute path of the folder that holds librt2, whatever the working folder has become.
const std::string& LibraryFolder();

// Whether this is the main thread, and exit is destroying the static objects.
bool IsExiting();

}  // namespace rt2
