#include "compiler/lowering/emit/elementwise.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "compiler/lowering/core/constants.h"

namespace ge {
namespace {

using Step = contract::Elementwise;

constexpr int64_t kMostOutputs = 64;

// That of an input as large as the result, so that a layout carries through a network. Row-major is
// only what a value has when nothing asked for better, so any other order wins.
AxisOrder OrderOfResult(const Value& result, const ScalarProgram& program,
                        const std::vector<View>& inputs) {
  const AxisOrder row_major = RowMajor(result.rank());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (IsConstant(*program.inputs[i])) continue;
    AxisOrder order = inputs[i].Order();
    if (order != row_major &&
        Estimate(Product(program.inputs[i]->dims())) == Estimate(Product(result.dims()))) {
      return order;
    }
  }
  return {};
}

}  // namespace

void LowerChain(OpLowering& op, const Chain& chain) {
  const Value& result = *op.node().output();
  const ScalarProgram program = ScalarProgram::Of(chain);
  std::vector<View> inputs;
  for (const Value* input : program.inputs) {
    inputs.push_back(op.ViewOf(*input).BroadcastTo(result.dims()));
  }
  const View output = op.Output(0, OrderOfResult(result, program, inputs), AnyView);
  op.AddStep(program.Write(op.tables()),
             {{Step::kX, inputs}, {Step::kY, output}, {Step::kIntegers, program.arguments}});
}

void WriteIntegers(OpLowering& op, const Dims& values, const View& target) {
  const int64_t count = std::ssize(values);
  const View flat = *target.Reshaped({count});
  for (int64_t first = 0; first < count; first += kMostOutputs) {
    const Dims arguments(values.begin() + first,
                         values.begin() + std::min(count, first + kMostOutputs));
    std::vector<fb::ScalarInstruction> instructions;
    std::vector<uint16_t> results;
    std::vector<View> elements;
    for (int64_t i = 0; i < std::ssize(arguments); ++i) {
      instructions.emplace_back(fb::ScalarOp::Argument, static_cast<uint8_t>(target.dtype), 0, 0, 0,
                                i);
      results.push_back(i);
      elements.push_back(flat.At(0, first + i));
    }
    op.AddStep(fb::CreateElementwiseDirect(op.tables(), &instructions, &results),
               {{Step::kY, elements}, {Step::kIntegers, arguments}});
  }
}

void FillWithZeros(OpLowering& op, const View& target) {
  const ScalarProgram zero = {
      .instructions = {{fb::ScalarOp::Constant, static_cast<uint8_t>(target.dtype), 0, 0, 0, 0}}};
  op.AddStep(zero.Write(op.tables()), {{Step::kY, target}});
}

}  // namespace ge
