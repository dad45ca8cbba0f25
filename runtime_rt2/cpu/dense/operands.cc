#include "runtime_rt2/cpu/dense/operands.h"

#include <algorithm>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/cpu/dense/panels.h"
#include "runtime_rt2/format/limits.h"

namespace rt2 {

void RequireContiguousLastAxis(const Operand& operand) {
  Require(operand.rank() >= 1 && (operand.dims.back() == 1 || operand.strides.back() == 1 ||
                                  operand.ElementCount() == 0),
          "a contiguous last axis");
}

RowLayout RequireRows(const Operand& operand, DataType dtype) {
  Require(operand.dtype == dtype, "operands of the step's type");
  RequireContiguousLastAxis(operand);
  RowLayout layout = {.rows = 1, .columns = operand.dims.back(), .stride = operand.dims.back()};
  const bool empty = operand.ElementCount() == 0;
  for (size_t axis = operand.rank() - 1; axis-- > 0;) {
    if (operand.dims[axis] > 1 && !empty) {
      if (layout.rows == 1) layout.stride = operand.strides[axis];
      Require(operand.strides[axis] == layout.stride * layout.rows, "evenly spaced rows");
    }
    layout.rows *= operand.dims[axis];
  }
  return layout;
}

void RequireDims(const Operand& operand, DataType dtype, std::initializer_list<int64_t> dims) {
  Require(operand.dtype == dtype, "operands of the step's type");
  Require(std::ranges::equal(operand.dims, dims), "operands whose sizes agree");
}

void RequireDense(const Operand& operand, DataType dtype, std::initializer_list<int64_t> dims) {
  RequireDims(operand, dtype, dims);
  Require(operand.IsDense(), "weights without gaps");
}

void RequireEncoded(const Operand& operand, Encoding encoding, DataType dtype,
                    std::initializer_list<int64_t> dims) {
  RequireDims(operand, dtype, dims);
  Require(operand.encoding == encoding, "weights in an encoding that the step takes");
}

void RequireOptionalVector(const Operand& operand, int64_t size) {
  if (operand.present()) RequireDense(operand, DataType::kFloat, {size});
}

void RequireOperands(const StepShapes& shapes, size_t inputs, size_t outputs) {
  RequireInputs(shapes, inputs, inputs, outputs);
}

void RequireInputs(const StepShapes& shapes, size_t count, size_t present, size_t outputs) {
  Require(shapes.inputs.size() == count && shapes.outputs.size() == outputs &&
              std::ranges::all_of(shapes.inputs.first(present), &Operand::present) &&
              shapes.outputs[0].present(),
          "the operands that the step takes");
}

void RequireProduct(const Operand& a, const Operand* b, const Operand& y) {
  const size_t rank = y.rank();
  Require(rank >= 2 && a.rank() == rank && a.dtype == y.dtype &&
              std::ranges::equal(a.dims.first(rank - 1), y.dims.first(rank - 1)),
          "a left factor with the rows of the product");
  Require(b == nullptr || (b->rank() == rank && b->dtype == y.dtype &&
                           std::ranges::equal(b->dims.first(rank - 2), y.dims.first(rank - 2)) &&
                           b->dims[rank - 2] == a.dims.back() && b->dims.back() == y.dims.back()),
          "a right factor with the columns of the product");
}

int64_t RequireGroups(const Operand& filter, int64_t inputs, int64_t outputs) {
  const int64_t groups = filter.rank() > 0 ? filter.dims[0] : 0;
  Require(groups >= 1 && inputs % groups == 0 && outputs % groups == 0, "groups of equal size");
  return groups;
}

int64_t BatchOffset(const Operand& operand, int64_t batch) {
  int64_t offset = 0;
  for (size_t axis = operand.rank() - 2; axis-- > 0;) {
    offset += batch % operand.dims[axis] * operand.strides[axis];
    batch /= operand.dims[axis];
  }
  return offset;
}

int64_t BatchCount(const Operand& operand) {
  return Operand{.dims = operand.dims.first(operand.rank() - 2)}.ElementCount();
}

int64_t ScratchSize(std::initializer_list<int64_t> factors) {
  int64_t size = 1;
  for (const int64_t factor : factors) {
    if (__builtin_mul_overflow(size, factor, &size) || size > kMaxElements) {
      throw Error(Code::kLimitExceeded,
                  "a step needs more than {} floats of working memory; use smaller inputs",
                  kMaxElements);
    }
  }
  return size;
}

float* ScratchPlan::Part::For(const StepData& data, int worker) const {
  return reinterpret_cast<float*>(data.ScratchOf(worker)) + offset;
}

ScratchPlan::Part ScratchPlan::Add(int64_t floats) {
  return {std::exchange(floats_, floats_ + RoundUp(floats, kPanelWidth))};
}

}  // namespace rt2
