// The entry to a device's library:
//
//   const rt2::DeviceLibrary rt2_device_library = {rt2::kDeviceInterface, OpenMyDevice};
#pragma once

#include "runtime_rt2/device/interface_generated.h"

namespace rt2 {

class Device;

// Its first field never moves, so that every runtime can tell what a library was built for.
struct DeviceLibrary {
  // kDeviceInterface: the release, and a hash of all the headers that a device may include.
  const char* interface;
  // Returns the same device each time, or throws.
  Device& (*open)();
};

}  // namespace rt2

extern "C" [[gnu::visibility("default")]] const rt2::DeviceLibrary rt2_device_library;
