// Runs an element-wise program over tiles: the Elementwise step, and the epilogue of other steps.
//
// It interprets one instruction at a time over chunks that stay in the first-level cache, so each
// operand passes through memory once, and no code is generated.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/cpu/elementwise/array_ops.h"
#include "runtime_rt2/simd/tile.h"

namespace rt2 {

namespace fb {
struct Elementwise;
}

class ScalarProgram {
 public:
  // The program and the types of its operands keep the step's contract.
  ScalarProgram(const fb::Elementwise& source, std::span<const DataType> inputs,
                std::span<const DataType> outputs);

  // Needed before Run if the program has an Argument instruction.
  void SetArguments(std::span<const int64_t> arguments);

  // For each thread that calls Run. It is a multiple of 64.
  size_t scratch_bytes() const { return table_bytes_ + slot_count_ * kSlotBytes; }
  // The time that an element takes, where a copy counts as 1.
  int64_t cost() const { return cost_; }

  // `operands` are the inputs and then the outputs. An output may be the same tile as an input.
  void Run(const Tile* operands, int64_t rows, int64_t columns, std::byte* scratch) const;

 private:
  friend class ScalarCompiler;

  static constexpr int64_t kChunk = 1024;
  // The extra cache line keeps slots from falling on the same cache sets.
  static constexpr size_t kSlotBytes = kChunk * sizeof(int64_t) + 64;

  // Arrays are numbered as they are made. Each has a slot of scratch memory, unless constant.
  using ArrayId = uint32_t;

  struct Port {
    ArrayId array;
    uint32_t slot;
    int64_t element_size;
  };
  struct Call {
    ArrayOp op;
    std::array<ArrayId, 3> operands;
    ArrayId result;
    uint32_t slot;
  };
  struct Constant {
    ArrayId array;
    int64_t argument;  // -1 for a literal.
    std::array<int64_t, kArrayBlock> block;
  };
  struct Chunk;

  Chunk LargestChunk(std::span<const Tile> tiles, int64_t rows, int64_t columns) const;
  void RunChunk(const Tile* operands, const Chunk& chunk, ArrayRef* arrays, std::byte* slots) const;

  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<Constant> constants_;
  std::vector<Call> calls_;
  size_t table_bytes_ = 0;
  size_t slot_count_ = 0;
  int64_t cost_ = 1;
};

}  // namespace rt2
