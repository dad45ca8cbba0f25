// Where drivers are: libomkit_driver_NAME.so in a folder of RT2_DRIVER_PATH, or else beside librt2.
// Neither the working folder nor the loader's own path is searched.
#pragma once

#include <string>
#include <string_view>

namespace rt2 {

// Letters, digits and underscores, and not a device of our own.
bool IsDriverName(std::string_view name);

// Throws, with the remedy, if there is no such driver.
std::string DriverPath(std::string_view name);

}  // namespace rt2
