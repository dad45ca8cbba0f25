#pragma once

#include <memory>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

std::unique_ptr<Kernel> MakeQuantizedDepthwiseConv(const Window& window, const Epilogue& epilogue);

}  // namespace rt2
