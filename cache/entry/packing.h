// Compression that leaves out secrets. A plug-in may print a variable that it read, or put it in a
// result. An entry holds only where the variable has the same value, so the reader can fill it in.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "cache/manifest/manifest.h"

namespace cache {

inline constexpr size_t kMostPackedBytes = size_t{1} << 30;

// Cuts out the values of the manifest's environment variables.
std::string Pack(std::string_view bytes, const Manifest& manifest);

// Throws if it is malformed, or if a variable that was cut out has another value here.
std::string Unpack(const std::string& packed);

}  // namespace cache
