// One part's code in the hands of its driver.
#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "runtime_rt2/npu/driver.h"

namespace rt2 {

// All sessions of a model share it, so the NPU holds its weights once.
class LoadedPart {
 public:
  // `code` outlives this. It is not loaded yet.
  LoadedPart(Driver& driver, std::span<const std::byte> code, std::string_view chip);
  LoadedPart(const LoadedPart&) = delete;
  LoadedPart& operator=(const LoadedPart&) = delete;
  ~LoadedPart();

  const Driver& driver() const { return driver_; }

  // Does nothing once it has succeeded. `name` is for messages.
  const OmkitPart& Load(std::string_view name);
  void Run(std::string_view name, const void* const* inputs, void* const* outputs);

 private:
  Driver& driver_;
  std::string chip_;
  OmkitPart part_;
  std::atomic<bool> loaded_ = false;
  std::mutex running_;
};

}  // namespace rt2
