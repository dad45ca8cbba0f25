// Steps on the GPU. Each is a function that queues its work, with the operands' addresses at hand.
// It runs only until a graph has recorded it, so it need keep nothing between runs.
#pragma once

#include <memory>
#include <vector>

#include "runtime_rt2/cuda/array.h"
#include "runtime_rt2/cuda/context.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/format/plan_generated.h"

namespace rt2::cuda {

// The CPU's kernel has accepted the operands.
struct Call {
  Context& context;
  const fb::Step& step;
  const StepShapes& shapes;
  std::vector<Array> inputs;
  std::vector<Array> outputs;

  const fb::Dense& dense() const { return *step.op_as_Dense(); }
};

// Float32 for Origin.
DataType TypeOf(fb::Precision precision);

std::unique_ptr<Kernel> MakeStep(const fb::Plan& plan, const fb::Step& step, const Stream& stream,
                                 Context& context, std::unique_ptr<Kernel> on_host);

void QueueCopy(const Call& call);
void QueueIota(const Call& call);
void QueueGather(const Call& call);
void QueueElementwise(const Call& call);
void QueueReduce(const Call& call);
void QueueCumulate(const Call& call);
void QueueSoftmax(const Call& call);
void QueueNormalize(const Call& call);
void QueueRotary(const Call& call);
void QueueMatMul(const Call& call);
void QueuePackPanels(const Call& call);
void QueueConv(const Call& call);
void QueueDepthwiseConv(const Call& call);
void QueuePool(const Call& call);
void QueueAttention(const Call& call);

// Copies the operands to the host, runs the kernel there, and copies the outputs back.
void RunOnHost(const Call& call, Kernel& kernel, const StepData& data, size_t scratch_bytes);

}  // namespace rt2::cuda
