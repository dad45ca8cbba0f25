// The kernel for each quantised table of format/dense.fbs.
#pragma once

#include <memory>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/dense/quantized/requantization.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

std::unique_ptr<Kernel> MakeQuantizedMatMul(const RequantizationOptions& options);
std::unique_ptr<Kernel> MakeQuantizedConv(const Window& window, bool depthwise,
                                          const RequantizationOptions& options);
std::unique_ptr<Kernel> MakeDynamicQuantize();

}  // namespace rt2
