// 3x3 convolution by Winograd's F(4x4, 3x3), which takes a quarter of the multiplications.
//
// Transformed filters are four times the size of the plain ones, and the deep layers of a network
// would spend their time fetching them. So filters are stored plain and transformed on every run, a
// piece at a time, into the L1 cache.
//
// The rows of a tile that WinogradGuard names are summed directly instead.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/dense/epilogue.h"
#include "runtime_rt2/cpu/dense/operands.h"
#include "runtime_rt2/cpu/dense/winograd_guard.h"

namespace rt2 {

class Winograd {
 public:
  // Whether it applies, and is estimated to be faster. `window` and `outputs` are of one group.
  static bool Pays(const Window& window, int64_t outputs);

  Winograd(const Window& window, int64_t outputs, int64_t groups, int threads,
           ScratchPlan& scratch);

  // False if the filter makes a sum overflow or NaN. The transforms would spread such a value over
  // its whole tile, so the caller must then convolve directly.
  bool Run(const float* x, Panels filter, const Destination& output, const StepData& data);

 private:
  // Enough to make the filter's transform a small share, and few enough for the sums to stay in L2.
  static constexpr int64_t kBlockTiles = 54;

  // Tiles that are transformed and multiplied together. Their points are laid out as
  // [chunk of channels][point][tile][channel].
  struct Block {
    Range tiles;
    float* points;
    const float* x;         // Of its group.
    TileRows* direct_rows;  // For each tile.
  };
  // The block whose points are in a worker's scratch memory.
  struct Held {
    int64_t index;
    std::array<TileRows, kBlockTiles> direct_rows;
  };
  // Some output channels of one group.
  struct Strip {
    Panels filter;
    int64_t columns;
    Destination output;
  };

  WinogradTile TileAt(int64_t index) const;
  int64_t PointStride(int64_t tiles) const;
  void TransformInput(const Block& block) const;
  void Multiply(const Block& block, Panels filter, int64_t columns, float* space, Rows sums) const;
  bool TransformOutput(const Block& block, ConstRows sums, const Strip& strip, float* space) const;
  void SumDirectly(const float* x, Range pixels, const Strip& strip, float* space) const;

  Window window_;
  int64_t outputs_;
  int64_t groups_;
  int64_t tiles_;
  int64_t blocks_;
  int64_t chunk_;           // Input channels.
  int64_t strip_;           // Output channels.
  std::vector<Held> held_;  // By worker.
  int64_t sums_stride_;
  ScratchPlan::Part input_points_;
  ScratchPlan::Part filter_points_;
  ScratchPlan::Part sums_;
  ScratchPlan::Part windows_;  // Of the outputs that are summed directly.
};

}  // namespace rt2
