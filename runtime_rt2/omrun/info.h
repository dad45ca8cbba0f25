// What `omrun --info` prints.
#pragma once

#include <string>
#include <vector>

namespace rt2 {

// Verifies the file, but loads it on no device, and so needs no consent to its code.
std::vector<std::string> InfoLines(const std::string& path);

}  // namespace rt2
