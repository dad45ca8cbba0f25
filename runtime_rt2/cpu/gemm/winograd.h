// The driver of 3x3 convolution by Winograd's F(4x4, 3x3), which takes a quarter of the
// multiplications. Each number format brings its own transforms: see winograd_kernels.h.
//
// Transformed filters are four times the size of the plain ones, and the deep layers of a network
// would spend their time fetching them. So filters are stored plain and transformed on every run, a
// piece at a time, into a cache.
//
// The rows of a tile that WinogradGuard names are summed directly instead.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "runtime_rt2/cpu/gemm/problem.h"
#include "runtime_rt2/cpu/gemm/scratch_plan.h"
#include "runtime_rt2/cpu/gemm/winograd_guard.h"
#include "runtime_rt2/cpu/gemm/winograd_kernels.h"
#include "runtime_rt2/cpu/gemm/winograd_tiles.h"

namespace rt2 {

class Winograd {
 public:
  // Whether it applies, and is estimated to be faster than Gemm.
  static bool Pays(const GemmProblem& problem);

  // For a problem where it pays. Returns the bytes of scratch memory for each worker.
  size_t Prepare(const GemmProblem& problem, int threads);
  // False if the weights do not suit it, or make a sum overflow or NaN, which the transforms would
  // spread over a whole tile. The caller must then convolve directly.
  bool Run(const GemmData& data, const StepData& step);

  std::string_view name() const { return transforms().conv_name; }

 private:
  // A block of tiles, and a strip of the output channels of one group.
  struct Task {
    const GemmData& data;
    std::byte* scratch;
    int64_t group;
    Range tiles;
    Range columns;
    bool holds_filter;  // Whether its points are in scratch memory, from the worker's last task.
  };
  // Where the sums of a tile go.
  struct Target {
    WinogradTile tile;
    int64_t first_pixel;  // In the output.
    AnyRows c;
    int64_t line_pixels;  // In `c`.
  };

  const WinogradKernels& transforms() const { return *problem_.kernel->winograd; }
  const Window& window() const { return *problem_.a.window(); }
  // Whether the sums lie in scratch memory.
  bool narrows() const { return problem_.kernel->format.quantized() || problem_.rounds_output; }
  bool widens() const { return problem_.kernel->widen_weights != nullptr; }
  int64_t dilation() const { return window().width().dilation; }
  int64_t product_columns() const { return products_->blocking.tile_columns; }

  void SplitForThreads(int threads);
  size_t PlanScratch();

  Target TargetOf(const Task& task, const EpilogueStrip& epilogue, int64_t index) const;
  AnyRows InputPoints(const Task& task, int64_t chunk) const;
  void TransformInput(const Task& task) const;
  void MeasureFilter(const GemmData& data, const StepData& step);
  WinogradFilter StoredFilter(const GemmData& data, int64_t group, int64_t channel,
                              int64_t column) const;
  WinogradFilter FilterChunk(const Task& task, Range channels, Range columns) const;
  void Multiply(const Task& task, Range columns) const;
  bool TransformOutput(const Task& task, const EpilogueStrip& epilogue, Range columns) const;
  void SumDirectly(const Task& task, Range columns, const WinogradOutput& tile, int64_t first_pixel,
                   TileRows lines) const;
  void Finish(const Task& task, const EpilogueStrip& epilogue) const;
  bool RunStrip(const Task& task) const;

  GemmProblem problem_;
  const MicroKernel* products_ = nullptr;  // At the points.
  const MicroKernel* direct_ = nullptr;    // For the outputs that are summed directly.
  WinogradTiles tiles_;
  int64_t blocks_ = 0;
  int64_t strip_ = 0;  // Output channels.
  // In bytes.
  int64_t tile_bytes_ = 0;  // Of one chunk at one point.
  int64_t input_stride_ = 0;
  int64_t filter_stride_ = 0;
  int64_t output_stride_ = 0;
  std::vector<int64_t> held_blocks_;  // The one whose points are in each worker's scratch memory.
  // For each group and panel. The first run finds them, as such weights are constants.
  std::vector<WinogradPointScales> point_scales_;
  const std::byte* measured_filter_ = nullptr;
  ScratchPart<std::byte> input_points_;    // [chunk][point][tile][channel]
  ScratchPart<std::byte> widened_filter_;  // [tap][panel][channel], for one chunk.
  ScratchPart<std::byte> filter_points_;
  ScratchPart<std::byte> output_points_;  // [point][tile][column]
  ScratchPart<TileRows> direct_rows_;     // For each tile.
  ScratchPart<std::byte> patches_;        // Of the outputs that are summed directly.
  ScratchPart<std::byte> rounded_patches_;
  ScratchPart<std::byte> accumulators_;  // If it narrows: [line][tile][pixel][column]
};

}  // namespace rt2
