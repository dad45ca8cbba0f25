#pragma once

#include <memory>

#include "runtime_rt2/device/kernel.h"
#include "runtime_rt2/format/dense_generated.h"

namespace rt2 {

std::unique_ptr<Kernel> MakeDenseKernel(const fb::Dense& step);

}  // namespace rt2
