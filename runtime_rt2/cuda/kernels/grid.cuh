// Walks arrays of any strides over the same positions.
#pragma once

#include <initializer_list>
#include <vector>

#include "runtime_rt2/cuda/kernels/kernels.h"
#include "runtime_rt2/cuda/kernels/launch.cuh"
#include "runtime_rt2/device/loop_axes.h"
#include "runtime_rt2/format/require.h"

namespace rt2::cuda {

struct Position {
  int rank;
  uint32_t at[kGridRank];
};

struct Grid {
  uint32_t count;
  int rank;
  Divisor sizes[kGridRank];  // Innermost first.

  __device__ Position At(uint32_t number) const {
    Position position = {rank};
#pragma unroll
    for (int axis = 0; axis < kGridRank; ++axis) {
      if (axis == rank) break;
      position.at[axis] = sizes[axis].Take(number);
    }
    return position;
  }
};

// A grid in which a thread takes several positions, its lanes, that lie evenly spaced along the
// innermost axis. It then works out its addresses, and what to do there, only once.
struct LaneGrid : Grid {
  static constexpr int kMostLanes = 4;

  int lanes;
  uint32_t columns;

  LaneGrid() = default;
  explicit LaneGrid(const Grid& grid, int most_lanes = kMostLanes)
      : Grid(grid), columns(sizes[0].value()) {
    // With few positions, threads are better spent side by side.
    constexpr uint32_t kManyPositions = 1 << 17;
    lanes = count >= kManyPositions ? most_lanes : 1;
    rank = std::max(rank, 1);
    sizes[0] = Divisor(DivideUp(columns, lanes));
    count = count / columns * sizes[0].value();
  }

  __device__ int LanesAt(const Position& position) const {
    return sizes[0].Divide(columns - 1 - position.at[0]) + 1;
  }
};

struct Strided {
  std::byte* data;
  DataType dtype;
  int64_t steps[kGridRank];  // In bytes.

  __device__ int64_t Offset(const Position& position) const {
    int64_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < kGridRank; ++axis) {
      if (axis == position.rank) break;
      offset += position.at[axis] * steps[axis];
    }
    return offset;
  }
  __device__ std::byte* At(const Position& position) const { return data + Offset(position); }
  __device__ int64_t LaneStep(const LaneGrid& grid) const {
    return steps[0] * grid.sizes[0].value();
  }
};

// Calls use(lane, load(lane)) for each lane. All loads come first, so that their waits overlap.
template <class Load, class Use>
__device__ void ForLanes(int lanes, Load load, Use use) {
  decltype(load(0)) loaded[LaneGrid::kMostLanes];
#pragma unroll
  for (int lane = 0; lane < LaneGrid::kMostLanes; ++lane) {
    if (lane < lanes) loaded[lane] = load(lane);
  }
#pragma unroll
  for (int lane = 0; lane < LaneGrid::kMostLanes; ++lane) {
    if (lane < lanes) use(lane, loaded[lane]);
  }
}

// Neighbouring threads follow the memory of the first array, whose dims count. Fills one of
// `strided` for each array.
inline Grid MakeGrid(const std::vector<const BoundView*>& arrays, Strided* strided,
                     uint32_t axes = LoopAxes::kAllAxes) {
  std::vector<Operand> operands;
  for (const BoundView* array : arrays) operands.push_back(array->operand());
  LoopAxes nest;
  nest.Arrange(operands, LoopAxes::Order::kFastest, axes);
  Require(nest.rank() <= kGridRank && nest.positions() <= kMostPositions,
          "a step within the GPU's limits on axes and elements");
  Grid grid = {static_cast<uint32_t>(nest.positions()), static_cast<int>(nest.rank())};
  while (grid.rank > 0 && nest.size(grid.rank - 1) == 1) --grid.rank;
  for (int axis = 0; axis < grid.rank; ++axis) grid.sizes[axis] = Divisor(nest.size(axis));
  for (size_t i = 0; i < arrays.size(); ++i) {
    strided[i] = {arrays[i]->data, arrays[i]->dtype};
    for (int axis = 0; axis < grid.rank; ++axis) strided[i].steps[axis] = nest.step(i, axis);
  }
  return grid;
}

}  // namespace rt2::cuda
