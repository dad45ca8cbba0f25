// Steps on the GPU. Each is a function that queues its work, with the operands' addresses at hand.
// It runs only until a graph has recorded it, so it need keep nothing between runs.
#pragma once

#include <memory>
#include <vector>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cuda/base/bound_view.h"
#include "runtime_rt2/cuda/steps/context.h"
#include "runtime_rt2/device/device.h"

namespace rt2::cuda {

// The operands keep the step's contract.
struct Call {
  Context& context;
  const fb::Step& step;
  const StepShapes& shapes;
  std::vector<BoundView> inputs;
  std::vector<BoundView> outputs;

  const BoundView& operator[](const contract::Input& port) const { return inputs[port]; }
  const BoundView& operator[](const contract::Output& port) const { return outputs[port]; }
  const fb::Dense& dense() const { return *step.op_as_Dense(); }
};

// `cpu` runs the step if the GPU cannot.
std::unique_ptr<Kernel> MakeStep(const fb::Plan& plan, const fb::Step& step, Stream& stream,
                                 Stream& cpu, Context& context);

void QueueCopy(const Call& call);
void QueueIota(const Call& call);
void QueueGather(const Call& call);
void QueueWeightedGather(const Call& call);
void QueueElementwise(const Call& call);
void QueueReduce(const Call& call);
void QueueCumulate(const Call& call);
void QueueSoftmax(const Call& call);
void QueueNormalize(const Call& call);
void QueueGroupNorm(const Call& call);
void QueueRotary(const Call& call);
void QueueMatMul(const Call& call);
void QueuePackPanels(const Call& call);
void QueueConv(const Call& call);
void QueueDepthwiseConv(const Call& call);
void QueuePool(const Call& call);
void QueueAttention(const Call& call);

}  // namespace rt2::cuda
