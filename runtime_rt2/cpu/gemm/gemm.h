// The driver of every matrix product and convolution, whatever its number format. It cuts a problem
// into tasks for the threads, and each task into blocks for the caches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime_rt2/cpu/gemm/problem.h"
#include "runtime_rt2/cpu/gemm/scratch_plan.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

// The least work, in multiply-adds of float32, that pays for waking another thread: a few
// microseconds.
inline constexpr double kTaskWork = 1 << 17;

class Gemm {
 public:
  // Returns the bytes of scratch memory for each worker.
  size_t Prepare(const GemmProblem& problem, int threads);
  void Run(const GemmData& data, const StepData& step);

 private:
  struct Task {
    const GemmData& data;
    std::byte* scratch;
    int worker;
    int64_t batch;
    int64_t row_block;
    Range rows;
    Range columns;
  };
  // The activations that a worker fetched last. Its next task may use them again.
  struct alignas(kCacheLine) Held {
    int64_t block = -1;
    ConstAnyRows a;
  };

  const MicroKernel& kernel() const { return *problem_.kernel; }
  bool quantized() const { return kernel().format.quantized(); }
  // Whether the accumulators lie in scratch memory.
  bool narrows() const { return quantized() || problem_.rounds_output; }
  bool converts() const { return kernel().convert_activations != nullptr && !problem_.a.rounded(); }
  int64_t column_unit() const {
    return narrows() ? kQuantizedStrip : kernel().blocking.tile_columns;
  }
  Range DepthBlock(int64_t index) const;
  // Whether a task fetches its activations for the whole depth, and takes each strip to its end.
  bool holds_depth() const { return holds_depth_ || depth_blocks_ == 1; }
  Range FetchedDepth(int64_t index) const {
    return holds_depth() ? Range{0, problem_.depth} : DepthBlock(index);
  }
  Range ColumnBlock(int64_t index) const;

  void SplitForCaches();
  void SplitForThreads(int threads);
  size_t PlanScratch();

  void RunTask(const GemmData& data, const StepData& step, int64_t index, int worker);
  ConstAnyRows FetchActivations(const Task& task, Range depth);
  ConstAnyRows RoundActivations(const Task& task, Range depth) const;
  int64_t StripColumns(const Task& task, bool finishes) const;
  AnyPanels WeightsAfter(const Task& task, Range depth, Range columns) const;
  void MultiplyStrip(const Task& task, ConstAnyRows a, Range depth, Range columns) const;

  GemmProblem problem_;
  bool parallel_ = false;
  bool activations_may_stay_ = false;
  bool holds_depth_ = false;
  bool columns_first_ = false;  // Whether neighbouring tasks have the same rows.
  int64_t row_blocks_ = 0;
  int64_t depth_blocks_ = 0;
  int64_t column_blocks_ = 0;
  int64_t column_cut_ = 0;  // The blocks of columns begin at its multiples.
  int64_t activation_stride_ = 0;
  int64_t converted_stride_ = 0;
  std::vector<Held> held_;  // By worker.
  ScratchPart<std::byte> activations_;
  ScratchPart<std::byte> converted_activations_;
  ScratchPart<int32_t> activation_sums_;
  ScratchPart<std::byte> weights_;
  ScratchPart<std::byte> accumulators_;
};

}  // namespace rt2
