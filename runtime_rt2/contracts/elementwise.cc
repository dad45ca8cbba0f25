// Checks an element-wise step, and the types in its program.
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <vector>

#include "runtime_rt2/contracts/checker.h"
#include "runtime_rt2/contracts/scalar_ops.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2::contract {
namespace {

using Op = fb::ScalarOp;

bool IsDefined(Op op, DataType dtype) {
  if (dtype == kBool) return TakesBool(op) || IsComparison(op) || op == Op::Not;
  const auto exists = [](auto... operands_and_function) {
    return sizeof...(operands_and_function) > 0;
  };
  return IsFloat(dtype) ? WithFloatOp<double>(op, exists) : WithIntegerOp<int64_t>(op, exists);
}

// `values` are the types of the inputs and of the instructions before this one.
void CheckInstruction(const fb::ScalarInstruction& instruction, const std::vector<DataType>& values,
                      const Checker& step) {
  const auto type_of = [&](uint16_t value) {
    step.Require(value < values.size(), "instructions that use earlier values");
    return values[value];
  };
  const Op op = instruction.op();
  const auto dtype = static_cast<DataType>(instruction.dtype());
  step.Require(SizeOf(dtype) != 0, "instructions of known element types");
  if (op == Op::Constant) return;
  if (op == Op::Argument) {
    return step.Require(instruction.literal() >= 0 &&
                            instruction.literal() < std::ssize(step[Elementwise::kIntegers]),
                        "an argument for each Argument instruction");
  }
  const DataType a = type_of(instruction.a());
  if (op == Op::Cast) return;
  if (op == Op::Select) {
    return step.Require(
        a == kBool && type_of(instruction.b()) == dtype && type_of(instruction.c()) == dtype,
        "each Select take a bool and two values of the result's type");
  }
  step.Require(
      (!IsBinary(op) || type_of(instruction.b()) == a) && dtype == (IsComparison(op) ? kBool : a),
      "instructions whose operands and result agree in type");
  step.Require(IsDefined(op, a), "each instruction defined for its type");
}

}  // namespace

void Elementwise::CheckTypes(const Table& op, const Checker& step) {
  const size_t inputs = step.CountOf(kX);
  const size_t outputs = step.CountOf(kY);
  step.Require(outputs > 0 && inputs + outputs <= kMaxOperands,
               "an output, and at most 128 operands");
  step.Require(op.results()->size() == outputs, "a result for each output");
  std::vector<DataType> values;
  values.reserve(inputs + OrEmpty(op.instructions()).size());
  for (size_t i = 0; i < inputs; ++i) values.push_back(step[kX.At(i)].dtype);
  for (const fb::ScalarInstruction* instruction : OrEmpty(op.instructions())) {
    CheckInstruction(*instruction, values, step);
    values.push_back(static_cast<DataType>(instruction->dtype()));
  }
  for (size_t i = 0; i < outputs; ++i) {
    const uint16_t result = op.results()->Get(i);
    step.Require(result < values.size() && values[result] == step[kY.At(i)].dtype,
                 "results with the types of the outputs");
  }
}

void Elementwise::Check(const Table& /*op*/, const Checker& step) {
  for (size_t i = 0; i < step.CountOf(kX); ++i) step.RequireDims(kX.At(i), step[kY].dims);
  for (size_t i = 1; i < step.CountOf(kY); ++i) step.RequireDims(kY.At(i), step[kY].dims);
}

}  // namespace rt2::contract
