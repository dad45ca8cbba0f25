// 3x3 convolution by Winograd's F(4x4, 3x3), which takes a quarter of the multiplications.
//
// Transformed filters are four times the size of the plain ones, and the deep layers of a network
// would spend their time fetching them. So filters are stored plain and transformed on every run, a
// piece at a time, into the L1 cache.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime_rt2/dense/epilogue.h"
#include "runtime_rt2/dense/operands.h"
#include "runtime_rt2/dense/window.h"

namespace rt2 {

class Winograd {
 public:
  // Whether it applies, and is estimated to be faster. `window` and `outputs` are of one group.
  static bool Pays(const Window& window, int64_t outputs);

  Winograd(const Window& window, int64_t outputs, int64_t groups, int threads,
           ScratchPlan& scratch);

  // False if a sum is not finite. The transforms would spread such a value over its whole tile,
  // so the caller must then convolve directly.
  bool Run(const float* x, Panels filter, const Destination& output, const StepData& data);

 private:
  // Tiles that are transformed and multiplied together. Their points are laid out as
  // [chunk of channels][point][tile][channel].
  struct Block {
    Range tiles;
    float* points;
  };
  struct Tile {
    int64_t image;
    int64_t top;
    int64_t left;
  };

  Tile TileAt(int64_t index) const;
  int64_t PointStride(const Block& block) const;
  void TransformInput(const float* x, const Block& block) const;
  void Multiply(const Block& block, Panels filter, int64_t columns, float* space, Rows sums) const;
  bool TransformOutput(Range tiles, ConstRows sums, int64_t columns,
                       const Destination& output) const;

  Window window_;
  int64_t outputs_;
  int64_t groups_;
  int64_t tiles_;
  int64_t blocks_;
  int64_t chunk_;                     // Input channels.
  int64_t strip_;                     // Output channels.
  std::vector<int64_t> held_blocks_;  // The one whose points are in each worker's scratch memory.
  int64_t sums_stride_;
  ScratchPlan::Part input_points_;
  ScratchPlan::Part filter_points_;
  ScratchPlan::Part sums_;
};

}  // namespace rt2
