#pragma once

#include <span>
#include <string>
#include <string_view>

namespace rt2 {

// As Suggestion, but only for a slip of the keys. It is for names among which one that merely looks
// alike has another purpose.
std::string Correction(std::string_view name, std::span<const std::string> candidates);

}  // namespace rt2
