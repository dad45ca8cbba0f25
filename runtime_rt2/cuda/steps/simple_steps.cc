// The steps that are one launch of a kernel of our own.
#include <vector>

#include "runtime_rt2/cuda/steps/step.h"

namespace rt2::cuda {
namespace {

std::vector<BoundView> InputsOnGpu(const Call& call) {
  std::vector<BoundView> inputs;
  inputs.reserve(call.inputs.size());
  for (const BoundView& input : call.inputs) inputs.push_back(call.context.OnGpu(input));
  return inputs;
}

}  // namespace

void QueueCopy(const Call& call) {
  for (size_t i = 0; i < call.inputs.size(); ++i)
    call.context.Copy(call.inputs[i], call.outputs[i]);
}

void QueueIota(const Call& call) { LaunchIota(call[contract::Iota::kY], call.context.stream()); }

void QueueGather(const Call& call) {
  using Step = contract::Gather;
  const std::vector<BoundView> inputs = InputsOnGpu(call);
  LaunchGather(inputs[Step::kData], std::span(inputs).subspan(Step::kIndices), call[Step::kY],
               call.step, call.context.fault_report(), call.context.stream());
}

void QueueElementwise(const Call& call) {
  LaunchElementwise(*call.step.op_as_Elementwise(), call.shapes, InputsOnGpu(call), call.outputs,
                    call.context.stream());
}

void QueueReduce(const Call& call) {
  using Step = contract::Reduce;
  const fb::Reduce& op = *call.step.op_as_Reduce();
  LaunchReduce({op.op(), op.axes(), op.last_index()}, InputsOnGpu(call)[Step::kX], call[Step::kY],
               call.context.ScratchBytes(kReduceScratchBytes), call.context.stream());
}

void QueueCumulate(const Call& call) {
  using Step = contract::Cumulate;
  const fb::Cumulate& op = *call.step.op_as_Cumulate();
  LaunchCumulate(op.op(), op.axis(), InputsOnGpu(call)[Step::kX], call[Step::kY],
                 call.context.stream());
}

void QueueSoftmax(const Call& call) {
  using Step = contract::Softmax;
  LaunchSoftmax({}, InputsOnGpu(call)[Step::kX].AsRows(), call[Step::kY].AsRows(),
                call.context.stream());
}

void QueueNormalize(const Call& call) {
  using Step = contract::Normalize;
  const fb::Normalize& op = *call.dense().op_as_Normalize();
  const std::vector<BoundView> inputs = InputsOnGpu(call);
  LaunchNormalize(
      {inputs[Step::kScale].AsRows(), inputs[Step::kShift].AsRows(), op.epsilon(), op.center()},
      inputs[Step::kX].AsRows(), call[Step::kY].AsRows(), call.context.stream());
}

void QueueRotary(const Call& call) {
  using Step = contract::Rotary;
  const std::vector<BoundView> inputs = InputsOnGpu(call);
  LaunchRotary(inputs[Step::kX], inputs[Step::kCos], inputs[Step::kSin], call[Step::kY],
               call.context.stream());
}

}  // namespace rt2::cuda
