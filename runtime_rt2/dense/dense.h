#pragma once

#include <memory>

#include "runtime_rt2/device/kernel.h"

namespace rt2 {

namespace fb {
struct Dense;
}

std::unique_ptr<Kernel> MakeDenseKernel(const fb::Dense& step);

}  // namespace rt2
