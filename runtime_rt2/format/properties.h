// The keys in Plan.properties that ACL reads. No run depends on them.
#pragma once

#include <string>
#include <string_view>

namespace rt2 {

// The value of --input_format, if that was given.
inline constexpr std::string_view kInputFormatProperty = "input_format";

// It is kNv12 for an input that AIPP has turned into such an image, and absent for any other.
inline std::string ImageProperty(std::string_view input) { return "image." + std::string(input); }
inline constexpr std::string_view kNv12 = "YUV420SP_U8";

}  // namespace rt2
