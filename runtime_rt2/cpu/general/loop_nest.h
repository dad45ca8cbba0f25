// Walks several operands over the same positions, in patches that suit the caches and the threads.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime_rt2/device/loop_axes.h"
#include "runtime_rt2/simd/tile.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {

class LoopNest : public LoopAxes {
 public:
  // `cost` is the time that a position takes, where copying an element counts as 1.
  void Reset(std::span<const Operand> operands, Order order, int64_t cost = 1,
             uint32_t axes = kAllAxes);

  // After Reset, for work that the rows of a patch share.
  void MakePatchesTall(int64_t cost);

  int64_t row_step(size_t operand) const { return step(operand, kRowAxis); }

  // One operand's view of a plane. `origin` is the address of its element (0, 0, ...).
  Tile Plane(size_t operand, const std::byte* origin, int64_t plane) const {
    for (size_t axis = kRowAxis + 1; axis + 1 < rank(); ++axis) {
      origin += plane % size(axis) * step(operand, axis);
      plane /= size(axis);
    }
    origin += plane * step(operand, rank() - 1);
    return Tile::Reading(origin, step(operand, kRowAxis), step(operand, kColumnAxis));
  }

  struct Patch {
    int64_t plane, row, column, rows, columns;
  };

  Tile At(size_t operand, const std::byte* origin, const Patch& patch) const {
    return Plane(operand, origin, patch.plane).From(patch.row, patch.column);
  }

  // Calls body(patch, worker) for patches that cover all positions, in parallel if that pays.
  template <class Body>
  void ForEachPatch(ThreadPool& pool, const Body& body) const {
    if (patches_ == 1) return body(Patch{0, 0, 0, rows(), columns()}, 0);
    pool.ParallelRanges(patches_, grain_, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t patch = begin; patch < end; ++patch) body(PatchAt(patch), worker);
    });
  }

  // Calls body(addresses, worker) for each position, with the address of each operand there.
  template <size_t kOperands, class Body>
  void ForEachPosition(ThreadPool& pool, const std::array<const std::byte*, kOperands>& origins,
                       const Body& body) const {
    ForEachPatch(pool, [&](const Patch& patch, int worker) {
      std::array<Tile, kOperands> tiles;
      for (size_t i = 0; i < kOperands; ++i) tiles[i] = At(i, origins[i], patch);
      for (int64_t row = 0; row < patch.rows; ++row) {
        for (int64_t column = 0; column < patch.columns; ++column) {
          std::array<std::byte*, kOperands> addresses;
          for (size_t i = 0; i < kOperands; ++i) addresses[i] = tiles[i].at(row, column);
          body(addresses, worker);
        }
      }
    });
  }

 private:
  Patch PatchAt(int64_t index) const;
  void ChoosePatches(bool square, int64_t cost, int64_t least_rows);

  int64_t patch_rows_ = 0;
  int64_t patch_columns_ = 0;
  int64_t patches_ = 0;
  int64_t grain_ = 0;
};

// The time, in elements copied, that is worth handing to another thread: a few microseconds.
inline constexpr int64_t kParallelGrain = 16384;

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace rt2
