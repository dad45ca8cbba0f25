#pragma once

#include <optional>
#include <string>

namespace rt2 {

// Opens /dev/null as each standard stream that is closed. Otherwise an output file would take that
// descriptor, and all that is printed would go into it.
void ReserveStandardStreams();

// The descriptor of this process that a path such as /dev/stdout or /dev/fd/3 stands for.
std::optional<int> DescriptorNamedBy(const std::string& path);

}  // namespace rt2
