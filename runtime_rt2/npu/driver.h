// An NPU's driver: a library that defines the table of custom/omkit_driver.h.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "runtime_rt2/custom/omkit_driver.h"
#include "runtime_rt2/npu/driver_call.h"

namespace rt2 {

// It lasts as long as the process, as vendors' libraries seldom survive being closed. Any number of
// threads may call it at once.
class Driver {
 public:
  // Throws Error(kUnsupported) if the driver, the vendor's libraries or the hardware are missing.
  // The name must come from the caller, never from a model's file.
  static Driver& Open(std::string_view name);
  static bool IsOpen(std::string_view name);

  const std::string& name() const { return name_; }
  const std::string& hardware() const { return hardware_; }
  const OmkitDriver& table() const { return table_; }

  // A vendor's threads and handles do not survive fork, so a child must not call the driver.
  bool inherited() const;
  void RefuseIfInherited() const;

  // For `load` and `unload`.
  std::unique_lock<std::mutex> Lock() { return std::unique_lock(loading_); }

  DriverCall Loading() { return DriverCall(first_load_); }
  DriverCall Running() { return DriverCall(first_run_); }

 private:
  Driver(std::string_view name, const std::string& path);

  std::string name_;
  const OmkitDriver& table_;
  std::string hardware_;
  uint64_t generation_;
  std::mutex loading_;
  std::once_flag first_load_;
  std::once_flag first_run_;
};

}  // namespace rt2
