// Decides where each step runs.
#include "runtime_rt2/cuda/steps/step.h"

#include <algorithm>

#include "runtime_rt2/contracts/contract.h"
#include "runtime_rt2/device/host_step.h"
#include "runtime_rt2/format/vectors.h"
#include "runtime_rt2/format/weight_table.h"

namespace rt2::cuda {
namespace {

using Queue = void (*)(const Call&);

bool IsEmpty(const Operand& operand) { return operand.present() && operand.ElementCount() == 0; }

// Kernels count positions in 32 bits, along a few axes.
bool FitsGrid(const Operand& operand) {
  return operand.ElementCount() <= kMostPositions &&
         std::ranges::count_if(operand.dims, [](int64_t size) { return size > 1; }) <= kGridRank;
}

Queue FindDense(const fb::Step& step, const StepShapes& shapes) {
  if (shapes[contract::Transform::kY].dtype != DataType::kFloat) return nullptr;
  const bool factors_fit =
      std::ranges::all_of(shapes.inputs.first(std::min<size_t>(shapes.inputs.size(), 3)), FitsGrid);
  if (!factors_fit) return nullptr;
  // clang-format off
  switch (step.op_as_Dense()->op_type()) {
    case fb::DenseOp::MatMul: return QueueMatMul;
    case fb::DenseOp::PackPanels: return QueuePackPanels;
    case fb::DenseOp::Conv: return QueueConv;
    case fb::DenseOp::DepthwiseConv: return QueueDepthwiseConv;
    case fb::DenseOp::Pool: return QueuePool;
    case fb::DenseOp::Softmax: return QueueSoftmax;
    case fb::DenseOp::Normalize: return QueueNormalize;
    case fb::DenseOp::GroupNorm: return QueueGroupNorm;
    case fb::DenseOp::Attention: return QueueAttention;
    case fb::DenseOp::Rotary: return QueueRotary;
    default: return nullptr;
  }
  // clang-format on
}

// Null if the step has to run on the CPU.
Queue Find(const fb::Step& step, const StepShapes& shapes) {
  if (step.op_type() == fb::Op::Custom || !std::ranges::all_of(shapes.outputs, FitsGrid)) {
    return nullptr;
  }
  if (step.op_type() == fb::Op::Copy) return QueueCopy;
  if (std::ranges::all_of(shapes.outputs, IsEmpty)) return [](const Call&) {};
  if (std::ranges::any_of(shapes.inputs, IsEmpty)) return nullptr;
  const size_t operands = shapes.inputs.size() + shapes.outputs.size();
  switch (step.op_type()) {
    case fb::Op::Iota:
      return QueueIota;
    case fb::Op::Gather:
      return shapes.inputs.size() - contract::Gather::kIndices.index <= kMostIndices ? QueueGather
                                                                                     : nullptr;
    case fb::Op::WeightedGather:
      return QueueWeightedGather;
    case fb::Op::Elementwise: {
      const size_t values = operands + OrEmpty(step.op_as_Elementwise()->instructions()).size();
      return operands <= kMostOperands && values <= kMostValues ? QueueElementwise : nullptr;
    }
    case fb::Op::Reduce:
      return FitsGrid(shapes[contract::Reduce::kX]) ? QueueReduce : nullptr;
    case fb::Op::Cumulate:
      return QueueCumulate;
    case fb::Op::Dense:
      return FindDense(step, shapes);
    default:
      return nullptr;
  }
}

class Step final : public Kernel {
 public:
  Step(const fb::Plan& plan, const fb::Step& step, Stream& stream, Stream& cpu, Context& context)
      : plan_(plan),
        step_(step),
        stream_(stream),
        context_(context),
        on_host_(plan, step, stream, cpu) {}

  size_t Prepare(const StepShapes& shapes) override {
    shapes_ = shapes;
    queue_ = Find(step_, shapes);
    return queue_ != nullptr ? 0 : on_host_.Prepare(shapes);
  }

  void Run(const StepData& data) override {
    if (queue_ == nullptr) return on_host_.Run(data);
    const OnFirstGpu gpu;
    Call call = {context_, step_, shapes_};
    for (uint32_t i = 0; i < shapes_.inputs.size(); ++i) {
      call.inputs.push_back(Bind(*step_.inputs()->Get(i), shapes_.inputs[i], data.inputs[i]));
    }
    for (uint32_t i = 0; i < shapes_.outputs.size(); ++i) {
      call.outputs.push_back(Bind(*step_.outputs()->Get(i), shapes_.outputs[i], data.outputs[i]));
    }
    context_.BeginStep();
    queue_(call);
  }

  bool replayable() const override { return queue_ != nullptr; }

  std::string_view name() const override {
    return queue_ != nullptr ? Contract(step_.op_type(), step_.op()).name() : on_host_.name();
  }
  // Only a profile asks, and the CPU's kernels know how to count.
  double flops() const override {
    if (queue_ != nullptr) on_host_.Prepare(shapes_);
    return on_host_.flops();
  }

 private:
  BoundView Bind(const fb::View& view, const Operand& operand, const std::byte* data) const {
    if (!operand.present()) return {};
    return {const_cast<std::byte*>(data),
            stream_.StoredType(view),
            {operand.dims.begin(), operand.dims.end()},
            {operand.strides.begin(), operand.strides.end()},
            WeightOf(plan_, view) != nullptr,
            operand.encoding};
  }

  const fb::Plan& plan_;
  const fb::Step& step_;
  const Stream& stream_;
  Context& context_;
  mutable HostStep on_host_;
  StepShapes shapes_;
  Queue queue_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernel> MakeStep(const fb::Plan& plan, const fb::Step& step, Stream& stream,
                                 Stream& cpu, Context& context) {
  return std::make_unique<Step>(plan, step, stream, cpu, context);
}

}  // namespace rt2::cuda
