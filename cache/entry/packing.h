// Compression that keeps secrets. A plug-in may print any part of a variable that it read, or work
// it into a result or a path. An entry holds only where the variable has the same value, so it is
// encrypted with that value: whoever could use it can read it, and nobody else.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "cache/manifest/manifest.h"

namespace cache {

inline constexpr size_t kMaxPackedBytes = size_t{1} << 30;

// The key is made of the values of the manifest's environment variables, if any is set.
std::string Pack(std::string_view bytes, const Manifest& manifest);

// Throws if it is malformed, or if one of those variables has another value here.
std::string Unpack(const std::string& packed);

}  // namespace cache
