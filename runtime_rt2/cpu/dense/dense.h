#pragma once

#include <memory>

#include "runtime_rt2/cpu/dense/activation.h"
#include "runtime_rt2/cpu/dense/window.h"
#include "runtime_rt2/device/kernel.h"
#include "runtime_rt2/format/dense_generated.h"

namespace rt2 {

// Null is no activation.
Activation ReadActivation(const fb::Activation* activation);
Window ReadWindow(const flatbuffers::Vector<const fb::WindowAxis*>* axes);

std::unique_ptr<Kernel> MakeDenseKernel(const fb::Dense& step);

}  // namespace rt2
