#pragma once

#include <string_view>

namespace ge {

// An attribute (strings) of a node of an unrolled loop: the names of the loops and Ifs that it was
// in, by which users may still refer to it.
inline constexpr std::string_view kUnrolledFrom = "_unrolled_from";

}  // namespace ge
