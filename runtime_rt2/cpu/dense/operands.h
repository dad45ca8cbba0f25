// Checks on the operands of dense steps, in the terms of format/dense.fbs, and their scratch
// memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "runtime_rt2/cpu/dense/matrix.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

// The least work, in multiply-adds, that pays for waking another thread: a few microseconds.
inline constexpr double kTaskWork = 1 << 17;

RowLayout RequireRows(const Operand& operand, DataType dtype = DataType::kFloat);
void RequireDims(const Operand& operand, DataType dtype, std::initializer_list<int64_t> dims);
void RequireDense(const Operand& operand, DataType dtype, std::initializer_list<int64_t> dims);
void RequireEncoded(const Operand& operand, Encoding encoding, DataType dtype,
                    std::initializer_list<int64_t> dims);
void RequireContiguousLastAxis(const Operand& operand);
void RequireOptionalVector(const Operand& operand, int64_t size);
void RequireOperands(const StepShapes& shapes, size_t inputs, size_t outputs);
// Requires so many operands. Only the first `present` inputs and the first output must be there.
void RequireInputs(const StepShapes& shapes, size_t count, size_t present, size_t outputs = 1);

// Requires a [batch..., m, k] and y [batch..., m, n], and that b, if given, is [batch..., k, n].
void RequireProduct(const Operand& a, const Operand* b, const Operand& y);
// Returns the first size of a filter, which must divide both counts of channels.
int64_t RequireGroups(const Operand& filter, int64_t inputs, int64_t outputs);
// Where an operand's matrix of that number begins, and how many it has.
int64_t BatchOffset(const Operand& operand, int64_t batch);
int64_t BatchCount(const Operand& operand);

// The product of sizes, which is refused if no machine could hold as many floats.
int64_t ScratchSize(std::initializer_list<int64_t> factors);

// Hands out the parts of a step's scratch memory. Each worker has its own copy of every part.
class ScratchPlan {
 public:
  struct Part {
    int64_t offset = 0;

    float* For(const StepData& data, int worker = 0) const;
  };

  Part Add(int64_t floats);
  size_t bytes() const { return ScratchSize({floats_}) * sizeof(float); }

 private:
  int64_t floats_ = 0;
};

}  // namespace rt2
