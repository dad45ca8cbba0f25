// Decides where each step runs.
#include "runtime_rt2/cuda/steps/step.h"

#include <algorithm>
#include <string>
#include <utility>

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
  if (shapes.outputs[0].dtype != DataType::kFloat) return nullptr;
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
      return shapes.inputs.size() - 1 <= kMostIndices ? QueueGather : nullptr;
    case fb::Op::Elementwise: {
      const size_t values = operands + OrEmpty(step.op_as_Elementwise()->instructions()).size();
      return operands <= kMostOperands && values <= kMostValues ? QueueElementwise : nullptr;
    }
    case fb::Op::Reduce:
      return FitsGrid(shapes.inputs[0]) ? QueueReduce : nullptr;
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
  Step(const fb::Plan& plan, const fb::Step& step, const Stream& stream, Context& context,
       std::unique_ptr<Kernel> on_host)
      : plan_(plan),
        step_(step),
        stream_(stream),
        context_(context),
        on_host_(std::move(on_host)) {}

  size_t Prepare(const StepShapes& shapes) override {
    host_scratch_bytes_ = on_host_->Prepare(shapes);
    shapes_ = shapes;
    queue_ = Find(step_, shapes);
    if (queue_ == nullptr) name_on_host_ = std::string(on_host_->name()) + " (on the CPU)";
    return 0;
  }

  void Run(const StepData& data) override {
    const OnFirstGpu gpu;
    Call call = {context_, step_, shapes_};
    for (uint32_t i = 0; i < shapes_.inputs.size(); ++i) {
      call.inputs.push_back(Bind(*step_.inputs()->Get(i), shapes_.inputs[i], data.inputs[i]));
    }
    for (uint32_t i = 0; i < shapes_.outputs.size(); ++i) {
      call.outputs.push_back(Bind(*step_.outputs()->Get(i), shapes_.outputs[i], data.outputs[i]));
    }
    if (queue_ == nullptr) return RunOnHost(call, *on_host_, data, host_scratch_bytes_);
    context_.BeginStep();
    queue_(call);
  }

  bool replayable() const override { return queue_ != nullptr; }

  std::string_view name() const override {
    if (queue_ == nullptr) return name_on_host_;
    // The CPU's names for these say which of its algorithms it would use.
    if (queue_ == QueueConv) return "Conv";
    return queue_ == QueueMatMul ? "MatMul" : on_host_->name();
  }
  double flops() const override { return on_host_->flops(); }

 private:
  Array Bind(const fb::View& view, const Operand& operand, const std::byte* data) const {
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
  std::unique_ptr<Kernel> on_host_;
  size_t host_scratch_bytes_ = 0;
  std::string name_on_host_;
  StepShapes shapes_;
  Queue queue_ = nullptr;
};

}  // namespace

DataType TypeOf(fb::Precision precision) {
  if (precision == fb::Precision::Float16) return DataType::kFloat16;
  return precision == fb::Precision::BFloat16 ? DataType::kBfloat16 : DataType::kFloat;
}

std::unique_ptr<Kernel> MakeStep(const fb::Plan& plan, const fb::Step& step, const Stream& stream,
                                 Context& context, std::unique_ptr<Kernel> on_host) {
  return std::make_unique<Step>(plan, step, stream, context, std::move(on_host));
}

}  // namespace rt2::cuda
