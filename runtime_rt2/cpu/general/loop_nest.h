// Walks several operands over the same positions, with as few loops as their strides allow.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime_rt2/device/kernel.h"
#include "runtime_rt2/format/limits.h"
#include "runtime_rt2/simd/tile.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {

// The positions form planes of rows and columns. Axes of size 1 are dropped, and axes that every
// operand steps through evenly are merged.
class LoopNest {
 public:
  enum class Order : uint8_t {
    kRowMajor,  // Positions keep their order.
    kFastest,   // They follow the first operand's memory, in squares if another lies across it.
  };
  static constexpr uint32_t kAllAxes = ~uint32_t{0};

  // Takes the sizes of `axes` (a bit for each) from the first operand, and strides from all.
  // `cost` is the time that a position takes, where copying an element counts as 1.
  void Reset(std::span<const Operand> operands, Order order, int64_t cost = 1,
             uint32_t axes = kAllAxes);

  // Axis 0 is the innermost. Steps are in bytes.
  size_t rank() const { return rank_; }
  int64_t size(size_t axis) const { return sizes_[axis]; }
  int64_t step(size_t operand, size_t axis) const { return steps_[operand * rank_ + axis]; }

  int64_t planes() const { return planes_; }
  int64_t rows() const { return sizes_[kRowAxis]; }
  int64_t columns() const { return sizes_[kColumnAxis]; }
  int64_t positions() const { return planes_ * rows() * columns(); }
  int64_t column_step(size_t operand) const { return step(operand, kColumnAxis); }

  // One operand's view of a plane. `origin` is the address of its element (0, 0, ...).
  Tile Plane(size_t operand, const std::byte* origin, int64_t plane) const {
    const int64_t* steps = &steps_[operand * rank_];
    for (size_t axis = kRowAxis + 1; axis < rank_; ++axis) {
      origin += plane % sizes_[axis] * steps[axis];
      plane /= sizes_[axis];
    }
    return Tile::Reading(origin, steps[kRowAxis], steps[kColumnAxis]);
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
  static constexpr size_t kColumnAxis = 0;
  static constexpr size_t kRowAxis = 1;

  Patch PatchAt(int64_t index) const;
  void SwapAxes(size_t a, size_t b);
  bool ChooseRowAxis();
  void ChoosePatches(bool square, int64_t cost);

  size_t rank_ = 0;                      // At least 2.
  std::array<int64_t, kMaxRank> sizes_;  // Innermost first.
  std::vector<int64_t> steps_;           // In bytes: [operand][axis].
  int64_t planes_ = 0;
  int64_t patch_rows_ = 0;
  int64_t patch_columns_ = 0;
  int64_t patches_ = 0;
  int64_t grain_ = 0;
};

// The time, in elements copied, that is worth handing to another thread: a few microseconds.
inline constexpr int64_t kParallelGrain = 16384;

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace rt2
