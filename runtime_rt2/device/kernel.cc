#include "runtime_rt2/device/kernel.h"

#include <algorithm>

#include "runtime_rt2/base/error.h"

namespace rt2 {

int64_t Operand::ElementCount() const {
  int64_t count = 1;
  for (const int64_t size : dims) count *= size;
  return count;
}

bool Operand::IsDense() const {
  int64_t expected = 1;
  bool dense = true;
  for (size_t axis = rank(); axis-- > 0;) {
    dense = dense && (dims[axis] == 1 || strides[axis] == expected);
    expected *= dims[axis];
  }
  return dense || expected == 0;
}

void RejectPlan(std::string_view expectation) {
  throw Error(Code::kCorruptModel, "the model's plan is invalid (expected: {}); compile it again",
              expectation);
}

void RequireOperands(const StepShapes& shapes, size_t inputs, size_t outputs) {
  Require(shapes.inputs.size() == inputs && shapes.outputs.size() == outputs &&
              std::ranges::all_of(shapes.inputs, &Operand::present) &&
              std::ranges::all_of(shapes.outputs, &Operand::present),
          "the operands that the step takes");
}

bool SameDims(const Operand& a, const Operand& b) { return std::ranges::equal(a.dims, b.dims); }

}  // namespace rt2
