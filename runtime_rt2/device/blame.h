// Tells the user which nodes of the model a step stands for.
#pragma once

#include <string_view>
#include <vector>

#include "runtime_rt2/base/error.h"

namespace rt2 {

namespace fb {
struct Step;
}

std::vector<std::string_view> NodesOf(const fb::Step& step);

// The error, with the names of the step's nodes in front. The executor does this for what a kernel
// throws, and a device for what Stream::Wait throws.
Error Blaming(const fb::Step& step, const Error& error);

}  // namespace rt2
