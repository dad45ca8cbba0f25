// The steps that only launch kernels of our own.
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

void QueueWeightedGather(const Call& call) {
  using Step = contract::WeightedGather;
  const std::vector<BoundView> inputs = InputsOnGpu(call);
  LaunchWeightedGather(call.step.op_as_WeightedGather()->maximum(), inputs[Step::kData],
                       inputs[Step::kIndices], inputs[Step::kWeights], call[Step::kY], call.step,
                       call.context.fault_report(), call.context.stream());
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
                call.context.stream(), call.dense().op_as_Softmax()->log());
}

void QueueNormalize(const Call& call) {
  using Step = contract::Normalize;
  const fb::Normalize& op = *call.dense().op_as_Normalize();
  const std::vector<BoundView> inputs = InputsOnGpu(call);
  LaunchNormalize(
      {inputs[Step::kScale].AsRows(), inputs[Step::kShift].AsRows(), op.epsilon(), op.center()},
      inputs[Step::kX].AsRows(), call[Step::kY].AsRows(), call.context.stream());
}

// With the channels first, each group is a row.
void QueueGroupNorm(const Call& call) {
  using Step = contract::GroupNorm;
  const fb::GroupNorm& op = *call.dense().op_as_GroupNorm();
  Context& context = call.context;
  const std::vector<BoundView> inputs = InputsOnGpu(call);
  const BoundView x = inputs[Step::kX].Permuted({0, 2, 1});
  const BoundView planes = context.Copy(x, context.Scratch(DataType::kFloat, x.dims));
  const int64_t rows = x.dims[0] * op.groups();
  const BoundView groups = BoundView::Dense(planes.data, planes.dtype, {rows, x.count() / rows});
  LaunchNormalize({.epsilon = op.epsilon(), .center = true}, groups, groups, context.stream());
  const BoundView y = context.Copy(planes.Permuted({0, 2, 1}), call[Step::kY]).AsRows();
  LaunchFinish({.after = inputs[Step::kScale].AsRows(), .gate = true, .rows_per_after = y.dims[0]},
               y, y, context.stream());
  LaunchFinish(
      {.bias = inputs[Step::kShift].AsRows(), .activation = ReadActivation(op.activation())}, y, y,
      context.stream());
}

void QueueRotary(const Call& call) {
  using Step = contract::Rotary;
  const std::vector<BoundView> inputs = InputsOnGpu(call);
  LaunchRotary(inputs[Step::kX], inputs[Step::kCos], inputs[Step::kSin], call[Step::kY],
               call.context.stream());
}

}  // namespace rt2::cuda
