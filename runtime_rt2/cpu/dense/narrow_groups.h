// A float convolution whose groups are no wider than a vector, and keep their number of channels.
// As a GEMM each would fill only a few lanes, or spend as long on im2col as on its products. So
// they run side by side, as the channels of a depthwise convolution do. That includes a depthwise
// convolution in three dimensions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/dense/depthwise_tiling.h"
#include "runtime_rt2/cpu/gemm/problem.h"
#include "runtime_rt2/cpu/gemm/scratch_plan.h"

namespace rt2 {

class NarrowGroups {
 public:
  static bool Applies(const GemmProblem& problem);

  // Returns the bytes of scratch memory for each worker.
  size_t Prepare(const GemmProblem& problem, int threads);
  void Run(const GemmData& data, const StepData& step) const;

 private:
  Panels GatherFilter(const GemmData& data, Range channels, std::byte* scratch) const;
  void RunTask(const GemmData& data, const DepthwiseTiling::Task& task, std::byte* scratch) const;

  GemmProblem problem_;
  DepthwiseTiling tiling_;  // Each plane of the output is one of its images.
  ScratchPart<float> filter_;
  ScratchPart<std::byte> widened_group_;
};

}  // namespace rt2
