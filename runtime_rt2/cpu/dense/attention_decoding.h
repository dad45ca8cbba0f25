// Attention for a few queries, which is bound by reading the keys and values. It reads them once,
// where they lie, for all the heads that share them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/dense/attention_masks.h"
#include "runtime_rt2/cpu/dense/softmax.h"
#include "runtime_rt2/cpu/gemm/scratch_plan.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

// Many keys are cut into parts, which threads take on their own and the caller then merges. The
// parts depend only on the shapes, so the results do not depend on the threads.
class DecodingAttention {
 public:
  DecodingAttention(float scale, float fill, bool guard_nan)
      : scale_(scale), guard_nan_(guard_nan), masks_(fill) {}

  // Whether it can take these operands, and is faster than packing them.
  static bool Suits(const StepShapes& shapes);

  size_t Prepare(const StepShapes& shapes);
  void Run(const StepData& data) const;

 private:
  int64_t batch() const { return y_.dims[0]; }
  int64_t heads() const { return y_.dims[1]; }
  int64_t queries() const { return y_.dims[2]; }
  int64_t value_size() const { return y_.dims[3]; }
  int64_t groups() const { return k_.dims[1]; }
  int64_t keys() const { return k_.dims[2]; }
  int64_t heads_per_group() const { return heads() / groups(); }

  // Of one part of the keys, with a row for each head from `first` on.
  OnlineSoftmax Progress(const StepData& data, int64_t part, Head first, int64_t query) const;
  Rows Results(const StepData& data, Head first, int64_t query) const;
  void RunTask(const StepData& data, int64_t task, int worker) const;
  void Merge(const StepData& data, Head head, int64_t query) const;

  float scale_;
  bool guard_nan_;
  AttentionMasks masks_;
  Operand q_, k_, v_, y_;
  int64_t parts_ = 0;
  int64_t bundles_ = 0;  // Of groups. A task has one part for one bundle.
  bool pays_to_share_ = false;
  ScratchPart<float> scores_;
  // All threads use the caller's.
  ScratchPart<RunningRow> running_;
  ScratchPart<float> partial_results_;
};

}  // namespace rt2
