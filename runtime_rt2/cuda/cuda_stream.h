#pragma once

#include <memory>

#include "runtime_rt2/cuda/steps/weights.h"
#include "runtime_rt2/device/device.h"

namespace rt2::cuda {

// `host` makes the kernels of the steps that the GPU lacks.
std::unique_ptr<Stream> MakeStream(const fb::Plan& plan, Weights& weights,
                                   std::unique_ptr<Stream> host);

}  // namespace rt2::cuda
