#pragma once

#include <string_view>

namespace ge::onnx {

// What to do about an op that we know and leave out. Empty for any other.
std::string_view RemedyFor(std::string_view domain, std::string_view type);

}  // namespace ge::onnx
