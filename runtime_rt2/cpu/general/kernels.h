// How the CPU finds the kernel of a step.
#pragma once

#include <memory>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

// Each kernel's file specialises this for its step's table. The runtime does not link without one
// for each step in contracts/steps.h but Custom and Part.
template <class Table>
std::unique_ptr<Kernel> MakeKernel(const Table& op);

inline int64_t StepInBytes(const Operand& operand, size_t axis) {
  return operand.strides[axis] * static_cast<int64_t>(SizeOf(operand.dtype));
}

}  // namespace rt2
