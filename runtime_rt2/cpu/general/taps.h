// The inner loops of WeightedGather.
#pragma once

#include <cstdint>

#include "runtime_rt2/simd/dispatch.h"
#include "runtime_rt2/simd/tile.h"

namespace rt2 {

// Some taps of some points.
struct TapBatch {
  static constexpr int64_t kMostTaps = 4;
  static constexpr int64_t kMostPoints = 128;

  int64_t taps;
  int64_t points;
  bool continues;                           // Whether y holds what earlier taps have given.
  int64_t offsets[kMostTaps][kMostPoints];  // In bytes.
  float weights[kMostTaps][kMostPoints];
};

// The tiles have a row for each point, and a column for each of the channels that share its taps.
struct TapKernels {
  void (*sum)(const TapBatch& batch, Tile data, Tile y, int64_t channels);
  void (*maximum)(const TapBatch& batch, Tile data, Tile y, int64_t channels);
};
RT2_DECLARE_PER_TARGET(TapKernels, kTapKernels)

}  // namespace rt2
