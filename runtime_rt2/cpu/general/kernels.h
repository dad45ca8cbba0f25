// The CPU's general kernels. format/steps.fbs and format/elementwise.fbs say what each computes.
#pragma once

#include <memory>

#include "runtime_rt2/device/kernel.h"
#include "runtime_rt2/format/steps_generated.h"

namespace rt2 {

namespace fb {
struct Elementwise;
}

std::unique_ptr<Kernel> MakeKernel(const fb::Elementwise& op);
std::unique_ptr<Kernel> MakeKernel(const fb::Copy& op);
std::unique_ptr<Kernel> MakeKernel(const fb::Iota& op);
std::unique_ptr<Kernel> MakeKernel(const fb::RandomBits& op);
std::unique_ptr<Kernel> MakeKernel(const fb::Reduce& op);
std::unique_ptr<Kernel> MakeKernel(const fb::Cumulate& op);
std::unique_ptr<Kernel> MakeKernel(const fb::Gather& op);
std::unique_ptr<Kernel> MakeKernel(const fb::Scatter& op);
std::unique_ptr<Kernel> MakeKernel(const fb::NonZero& op);
std::unique_ptr<Kernel> MakeKernel(const fb::TopK& op);
std::unique_ptr<Kernel> MakeKernel(const fb::Unique& op);
std::unique_ptr<Kernel> MakeKernel(const fb::NonMaxSuppression& op);

inline int64_t StepInBytes(const Operand& operand, size_t axis) {
  return operand.strides[axis] * static_cast<int64_t>(SizeOf(operand.dtype));
}

}  // namespace rt2
