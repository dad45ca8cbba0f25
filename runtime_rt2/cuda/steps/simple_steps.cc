// The steps that are one launch of a kernel of our own.
#include <vector>

#include "runtime_rt2/cuda/steps/step.h"

namespace rt2::cuda {
namespace {

std::vector<Array> InputsOnGpu(const Call& call) {
  std::vector<Array> inputs;
  inputs.reserve(call.inputs.size());
  for (const Array& input : call.inputs) inputs.push_back(call.context.OnGpu(input));
  return inputs;
}

}  // namespace

void QueueCopy(const Call& call) {
  for (size_t i = 0; i < call.inputs.size(); ++i)
    call.context.Copy(call.inputs[i], call.outputs[i]);
}

void QueueIota(const Call& call) { LaunchIota(call.outputs[0], call.context.stream()); }

void QueueGather(const Call& call) {
  const std::vector<Array> inputs = InputsOnGpu(call);
  LaunchGather(inputs[0], std::span(inputs).subspan(1), call.outputs[0], call.step,
               call.context.fault_report(), call.context.stream());
}

void QueueElementwise(const Call& call) {
  LaunchElementwise(*call.step.op_as_Elementwise(), call.shapes, InputsOnGpu(call), call.outputs,
                    call.context.stream());
}

void QueueReduce(const Call& call) {
  const fb::Reduce& op = *call.step.op_as_Reduce();
  LaunchReduce({op.op(), op.axes(), op.last_index()}, InputsOnGpu(call)[0], call.outputs[0],
               call.context.ScratchBytes(kReduceScratchBytes), call.context.stream());
}

void QueueCumulate(const Call& call) {
  const fb::Cumulate& op = *call.step.op_as_Cumulate();
  LaunchCumulate(op.op(), op.axis(), InputsOnGpu(call)[0], call.outputs[0], call.context.stream());
}

void QueueSoftmax(const Call& call) {
  LaunchSoftmax({}, InputsOnGpu(call)[0].AsRows(), call.outputs[0].AsRows(), call.context.stream());
}

void QueueNormalize(const Call& call) {
  const fb::Normalize& op = *call.dense().op_as_Normalize();
  const std::vector<Array> inputs = InputsOnGpu(call);
  LaunchNormalize({inputs[1].AsRows(), inputs[2].AsRows(), op.epsilon(), op.center()},
                  inputs[0].AsRows(), call.outputs[0].AsRows(), call.context.stream());
}

void QueueRotary(const Call& call) {
  const std::vector<Array> inputs = InputsOnGpu(call);
  LaunchRotary(inputs[0], inputs[1], inputs[2], call.outputs[0], call.context.stream());
}

}  // namespace rt2::cuda
