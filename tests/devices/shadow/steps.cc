#include "tests/devices/shadow/steps.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/contracts/activation.h"
#include "runtime_rt2/contracts/index_error.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/encodings/bfloat16.h"
#include "runtime_rt2/encodings/encoding.h"
#include "tests/devices/shadow/memory.h"

namespace rt2::shadow {
namespace {

// Plain loops are slow, so larger steps go to the CPU.
constexpr double kMaxWork = 1 << 22;

// Reaches the elements of an operand.
class Elements {
 public:
  explicit Elements(const Binding& binding)
      : operand_{binding.stored, binding.dims, binding.strides, binding.encoding},
        size_(static_cast<int64_t>(SizeOf(binding.stored))),
        origin_(binding.address == nullptr || binding.in_file
                    ? const_cast<std::byte*>(binding.address)
                    : Contents(binding.address, operand_.Extent())) {}

  const Operand& operand() const { return operand_; }
  int64_t size() const { return size_; }
  std::byte* origin() const { return origin_; }

  // In row-major order over the first `rank` axes.
  std::byte* At(int64_t number, size_t rank) const {
    int64_t offset = 0;
    for (size_t axis = rank; axis-- > 0; number /= operand_.dims[axis]) {
      offset += number % operand_.dims[axis] * operand_.strides[axis];
    }
    return origin_ + offset * size_;
  }
  std::byte* At(int64_t number) const { return At(number, operand_.rank()); }
  float operator[](int64_t number) const { return LoadFloat(At(number), operand_.dtype); }

 private:
  Operand operand_;
  int64_t size_;
  std::byte* origin_;
};

// Only float32 can be stored in another type.
void Move(const std::byte* from, DataType from_type, std::byte* to, DataType to_type) {
  if (from_type != to_type) return StoreFloat(LoadFloat(from, from_type), to, to_type);
  std::memmove(to, from, SizeOf(to_type));
}

void RunCopy(const Call& call) {
  for (size_t pair = 0; pair < call.inputs.size(); ++pair) {
    const Elements x(call.inputs[contract::Copy::kX.At(pair)]);
    const Elements y(call.outputs[contract::Copy::kY.At(pair)]);
    for (int64_t i = 0, count = y.operand().ElementCount(); i < count; ++i) {
      Move(x.At(i), x.operand().dtype, y.At(i), y.operand().dtype);
    }
  }
}

void RunGather(const Call& call) {
  using Step = contract::Gather;
  const Elements data(call.inputs[Step::kData]);
  const Elements y(call.outputs[Step::kY]);
  const std::vector<Elements> indices(call.inputs.begin() + Step::kIndices.index,
                                      call.inputs.end());
  const size_t rank = y.operand().rank();
  for (int64_t i = 0, count = y.operand().ElementCount(); i < count; ++i) {
    const std::byte* from = data.At(i, rank);
    size_t axis = rank;
    for (const Elements& index : indices) {
      const int64_t size = data.operand().dims[axis];
      const int64_t value =
          index.size() == 8 ? ValueAt<int64_t>(index.At(i)) : ValueAt<int32_t>(index.At(i));
      if (value < -size || value >= size) throw IndexError(value, size);
      from += (value < 0 ? value + size : value) * data.operand().strides[axis++] * data.size();
    }
    Move(from, data.operand().dtype, y.At(i), y.operand().dtype);
  }
}

std::vector<float> RowMajorFloats(const Elements& elements) {
  const Operand& operand = elements.operand();
  std::vector<float> floats(operand.ElementCount());
  if (operand.encoding != Encoding::kPlain) {
    UnpackTensor(operand.encoding, operand.dtype, operand.dims, elements.origin(),
                 reinterpret_cast<std::byte*>(floats.data()));
    return floats;
  }
  for (size_t i = 0; i < floats.size(); ++i) floats[i] = elements[static_cast<int64_t>(i)];
  return floats;
}

const fb::MatMul* MatMulOf(const fb::Step& step) {
  return step.op_as_Dense() != nullptr ? step.op_as_Dense()->op_as_MatMul() : nullptr;
}

Activation ActivationOf(const fb::MatMul& op) {
  return ReadActivation(op.epilogue() != nullptr ? op.epilogue()->activation() : nullptr);
}

void RunMatMul(const Call& call) {
  using Step = contract::MatMul;
  const fb::MatMul& op = *MatMulOf(*call.step);
  const Elements y(call.outputs[Step::kY]);
  const Elements bias(call.inputs[Step::kBias]);
  const Elements addend(call.inputs[Step::kAddend]);
  const Elements after(call.inputs[Step::kAfter]);
  const std::vector<float> x = RowMajorFloats(Elements(call.inputs[Step::kX]));
  const std::vector<float> w = RowMajorFloats(Elements(call.inputs[Step::kW]));
  const MatrixShape shape = MatrixShape::Of(call.inputs[Step::kW].dims);
  const Activation activation = ActivationOf(op);
  const bool gate = op.epilogue() != nullptr && op.epilogue()->gate();
  for (int64_t i = 0, count = y.operand().ElementCount(); i < count; ++i) {
    const int64_t row = i / shape.columns, column = i % shape.columns;
    const int64_t matrix = i / (count / shape.count);
    double sum = 0;
    for (int64_t k = 0; k < shape.depth; ++k) {
      sum +=
          double{x[row * shape.depth + k]} * w[(matrix * shape.depth + k) * shape.columns + column];
    }
    auto value = static_cast<float>(sum);
    if (bias.operand().present()) value += bias[column];
    if (addend.operand().present()) value += addend[i];
    if (activation.kind == ActivationKind::kClamp) {
      value = Smaller(Larger(value, activation.alpha), activation.beta);
    }
    if (after.operand().present()) value = gate ? value * after[i] : value + after[i];
    StoreFloat(value, y.At(i), y.operand().dtype);
  }
}

}  // namespace

StepFunction FindStep(const fb::Step& step, const StepShapes& shapes) {
  double work = 0;
  for (const Operand& output : shapes.outputs) work += static_cast<double>(output.ElementCount());
  if (work > kMaxWork) return nullptr;
  if (step.op_as_Copy() != nullptr) return RunCopy;
  if (step.op_as_Gather() != nullptr) return RunGather;
  const fb::MatMul* op = MatMulOf(step);
  if (op == nullptr) return nullptr;
  const Operand& x = shapes[contract::MatMul::kX];
  const bool fits = !op->transposed() && x.dtype == DataType::kFloat && work > 0 &&
                    work * static_cast<double>(x.dims.back()) <= kMaxWork &&
                    ActivationOf(*op).kind <= ActivationKind::kClamp;
  return fits ? RunMatMul : nullptr;
}

float LoadFloat(const std::byte* element, DataType dtype) {
  if (dtype == DataType::kFloat) return ValueAt<float>(element);
  return dtype == DataType::kFloat16 ? ValueAt<Half>(element) : ValueAt<Bfloat>(element);
}

void StoreFloat(float value, std::byte* element, DataType dtype) {
  if (dtype == DataType::kFloat) return StoreAt<float>(element, value);
  if (dtype == DataType::kFloat16) return StoreAt<Half>(element, value);
  StoreAt<uint16_t>(element, FactorAsBfloat16(value));
}

}  // namespace rt2::shadow
