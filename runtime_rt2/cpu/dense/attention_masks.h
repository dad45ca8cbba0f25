// Attention's bias and flags: which keys they surely hide, and their rows for the softmax.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/dense/softmax.h"
#include "runtime_rt2/cpu/gemm/scratch_plan.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

struct Head {
  int64_t batch;
  int64_t index;
};

// Of an operand [batch, heads, rows, columns], which may be absent.
template <class T>
RowsOf<T> RowsFor(const Operand& operand, T* data, Head head, int64_t first_row) {
  if (data == nullptr) return {};
  const std::span<const int64_t> strides = operand.strides;
  return {data + head.batch * strides[0] + head.index * strides[1] + first_row * strides[2],
          strides[2]};
}

// The same for keys or values of any type, which are present.
inline ConstAnyRows AnyRowsFor(const Operand& operand, const std::byte* data, Head head,
                               int64_t first_row) {
  const std::span<const int64_t> strides = operand.strides;
  const auto size = static_cast<int64_t>(SizeOf(operand.dtype));
  return {
      data + (head.batch * strides[0] + head.index * strides[1] + first_row * strides[2]) * size,
      strides[2] * size};
}

// The weights of so many keys then add up to less than 1, so their products overflow no sooner.
inline int TopExponentFor(int64_t keys) {
  return -static_cast<int>(std::bit_width(static_cast<uint64_t>(keys)));
}

// Hidden keys are left out only if their weights are sure to be 0 and to multiply no NaN. They are
// if all operands are below this in size, as no score then comes near making up for the mask.
inline constexpr float kModerate = 1e6F;

class AttentionMasks {
 public:
  explicit AttentionMasks(float fill) : fill_(fill) {}

  // A block has at most so many queries and keys.
  void Prepare(const StepShapes& shapes, int64_t queries, int64_t keys, ScratchPlan& scratch);

  // The keys outside of which these queries see nothing, as under a causal, sliding-window or
  // padding mask. They begin at a multiple of kBlockDepth.
  Range VisibleKeys(const StepData& data, Head head, Range queries) const;

  // The block's rows are one head's queries from that one on.
  void AddTo(SoftmaxBlock& block, const StepData& data, Head head, int64_t query, Range keys,
             int worker) const {
    Add(block, data, head, query, /*row_axis=*/2, keys, worker);
  }
  // Its rows are that query of the heads from that one on.
  void AddAcrossHeads(SoftmaxBlock& block, const StepData& data, Head head, int64_t query,
                      Range keys, int worker) const {
    Add(block, data, head, query, /*row_axis=*/1, keys, worker);
  }

 private:
  struct Row {
    const float* bias;
    const uint8_t* keep;
  };

  void Add(SoftmaxBlock& block, const StepData& data, Head head, int64_t query, size_t row_axis,
           Range keys, int worker) const;
  int64_t CountHidden(Row row, Range keys) const;
  bool Shows(Row row, int64_t key) const;

  float fill_;
  Operand bias_;
  Operand keep_;
  int64_t keys_ = 0;
  ScratchPart<float> bias_rows_;
  ScratchPart<uint8_t> keep_rows_;
};

}  // namespace rt2
