// Quantised 3x3 convolution by Winograd's F(4x4, 3x3), with no rounding at all.
//
// At the points 0, +-1, +-2 and infinity, the transformed activations are at most 100 * 255 and the
// transformed filters 49 * 128, so both fit int16. All divisors are left to the output's transform,
// which yields 576 times each sum, modulo 2^32. That determines the sum modulo 2^26, and so the sum
// itself if the weights keep it below 2^25.
//
// Products of int16 are slower than those of bytes, but there are only a quarter as many.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/dense/quantized/requantization.h"

namespace rt2 {

// Input channels come in multiples of this, which is a vector of bytes on the widest target.
inline constexpr int64_t kIntegerWinogradChannels = 64;

// The points of the activations and of the filter are pairs of int16, in words that are typed as
// ProductBlock wants them. Both order the channels alike.
struct IntegerWinogradKernels {
  // Each takes kIntegerWinogradChannels, and writes one row for each point.
  void (*transform_input)(const uint8_t* const* patch, Rows points);
  void (*transform_filter)(const int8_t* quads, int64_t tap_stride, Rows points);
  // For one panel, with start added. `y` has a row for each line of the tile.
  void (*transform_output)(RowsOf<const int32_t> points, const int32_t* start, RowsOf<int32_t> y);
};

RT2_DECLARE_PER_TARGET(IntegerWinogradKernels, kIntegerWinogradKernels)

class IntegerWinograd {
 public:
  // Whether it applies to this convolution of one group, and is estimated to be faster.
  static bool Pays(const Window& window, int64_t outputs);

  IntegerWinograd(const Window& window, int64_t outputs, int threads, ScratchPlan& scratch);

  // False, with nothing done, if the weights allow a sum that is too large.
  bool Run(const Requantization& output, const StepData& data);

 private:
  bool SumsFit(const Requantization& output) const;
  void TransformInput(const uint8_t* x, uint8_t zero, Range tiles, float* points) const;
  void Multiply(const StepData& data, int worker, int64_t tiles, Range columns) const;
  void Complete(const Requantization& output, const StripTerms& terms, Range tiles,
                int32_t* sums) const;
  void RunStrip(const Requantization& output, const StepData& data, int worker, Range tiles,
                Range columns) const;

  Window window_;
  int64_t outputs_;
  int64_t across_;  // Tiles.
  int64_t down_;
  int64_t blocks_;
  int64_t block_tiles_;
  int64_t product_columns_;
  // From one point to the next, in words.
  int64_t input_stride_;
  int64_t filter_stride_;
  int64_t product_stride_;
  int64_t sums_stride_;               // From one panel to the next.
  std::vector<int64_t> held_blocks_;  // The one whose points are in each worker's scratch memory.
  ScratchPlan::Part input_points_;    // [chunk of channels][point][tile][pair]
  ScratchPlan::Part filter_points_;   // [point][panel][pair][column]
  ScratchPlan::Part products_;        // [point][tile][column]
  ScratchPlan::Part sums_;            // [panel][line][tile][pixel][column]
};

}  // namespace rt2
