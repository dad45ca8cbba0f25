// Finds a device by its name.
#pragma once

#include <string>
#include <string_view>

#include "runtime_rt2/device/device.h"

namespace rt2 {

// "" stands for the environment variable RT2_DEVICE, or else "cpu".
std::string DeviceNameOrDefault(std::string_view name);
// The name of an NPU's driver gives the CPU, whose Part steps call that driver. Any other device
// comes from the library librt2_<name>.so, which lies beside librt2: see device/library.h.
Device& OpenDevice(std::string_view name);

inline bool IsNpu(std::string_view name) {
  return name != "cpu" && &OpenDevice(name) == &CpuDevice();
}

}  // namespace rt2
