#include "runtime_rt2/cpu/elementwise/scalar_program.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

namespace rt2 {
namespace {

constexpr auto kBlock = static_cast<int64_t>(kArrayBlock);
// From this width on, a row at a time is quicker than gathering several rows into one chunk.
constexpr int64_t kWideRow = 512;

}  // namespace

struct ScalarProgram::Chunk {
  int64_t row, column, rows, columns;
  bool repeats = false;  // Whether the chunk before it lay straight above, and had its size.

  int64_t count() const { return rows * columns; }

  // Whether array ops may work on the tile where it is, which they do in whole blocks.
  bool FitsInPlace(const Tile& tile, int64_t size) const {
    return tile.column_step == size && (rows == 1 || tile.row_step == columns * size) &&
           count() % kBlock == 0;
  }

  Tile Packed(const void* data, int64_t size) const {
    return Tile::Reading(data, columns * size, size);
  }

  ArrayRef Fetch(const Tile& whole, int64_t size, std::byte* slot) const {
    const Tile tile = whole.From(row, column);
    if (FitsInPlace(tile, size)) return {tile.data, ArrayRef::kVarying};
    if (tile.column_step == 0 && (rows == 1 || tile.row_step == 0)) {
      CopyTile(tile, Packed(slot, size), 1, kBlock, size);
      return {slot, ArrayRef::kUniform};
    }
    // Leftovers in the last block could be subnormal, and so slow to compute with.
    std::memset(slot + (count() - 1) / kBlock * kBlock * size, 0, kBlock * size);
    CopyTile(tile, Packed(slot, size), rows, columns, size);
    return {slot, ArrayRef::kVarying};
  }

  void Deliver(const ArrayRef& array, const Tile& whole, int64_t size) const {
    const bool uniform = array.mask == ArrayRef::kUniform;
    CopyTile(uniform ? Tile::Reading(array.data, 0, 0) : Packed(array.data, size),
             whole.From(row, column), rows, columns, size);
  }
};

void ScalarProgram::SetArguments(std::span<const int64_t> arguments) {
  for (Constant& constant : constants_) {
    if (constant.argument < 0) continue;
    constant.block.fill(arguments[constant.argument]);
  }
}

ScalarProgram::Chunk ScalarProgram::LargestChunk(std::span<const Tile> tiles, int64_t rows,
                                                 int64_t columns) const {
  bool contiguous = columns % kBlock == 0, gapless = true, transposed = false;
  for (size_t i = 0; i < tiles.size(); ++i) {
    const Tile& tile = tiles[i];
    const bool is_input = i < inputs_.size();
    const int64_t size = (is_input ? inputs_[i] : outputs_[i - inputs_.size()]).element_size;
    contiguous = contiguous && (tile.column_step == size || (is_input && tile.column_step == 0));
    gapless = gapless && (tile.row_step == 0 || tile.row_step == columns * size);
    transposed =
        transposed || (tile.row_step != 0 && std::abs(tile.row_step) < std::abs(tile.column_step));
  }
  // One call then works from the inputs straight to the output, and fills no slot.
  if (contiguous && columns >= kChunk && calls_.size() == 1 && outputs_.size() == 1)
    return {0, 0, 1, columns};
  int64_t width = std::min(columns, kChunk);
  if (rows == 1) return {0, 0, 1, width};
  if (transposed) width = std::min(width, kChunk / std::min(rows, kBlock) / kBlock * kBlock);
  if (!transposed && !gapless && width >= kWideRow && width % kBlock == 0) return {0, 0, 1, width};
  // Whole blocks can be used where they lie.
  const int64_t height = kChunk / width, unit = kBlock / std::gcd(width, kBlock);
  return {0, 0, height < unit ? height : height / unit * unit, width};
}

void ScalarProgram::Run(const Tile* operands, int64_t rows, int64_t columns,
                        std::byte* scratch) const {
  if (rows == 0 || columns == 0) return;
  auto* arrays = reinterpret_cast<ArrayRef*>(scratch);
  for (const Constant& constant : constants_) {
    arrays[constant.array] = {constant.block.data(), ArrayRef::kUniform};
  }
  const Chunk largest = LargestChunk({operands, inputs_.size() + outputs_.size()}, rows, columns);
  const int64_t height = largest.rows, width = largest.columns;
  for (int64_t row = 0; row < rows; row += height) {
    for (int64_t column = 0; column < columns; column += width) {
      const Chunk chunk{row, column, std::min(height, rows - row),
                        std::min(width, columns - column),
                        row > 0 && width == columns && height <= rows - row};
      RunChunk(operands, chunk, arrays, scratch + table_bytes_);
    }
  }
}

void ScalarProgram::RunChunk(const Tile* operands, const Chunk& chunk, ArrayRef* arrays,
                             std::byte* slots) const {
  for (const Port& input : inputs_) {
    const Tile& tile = *operands++;
    // What is the same as in the chunk before is still in its slot.
    if (chunk.repeats && tile.row_step == 0) continue;
    if (chunk.column > 0 && chunk.rows == 1 && tile.column_step == 0) continue;
    arrays[input.array] = chunk.Fetch(tile, input.element_size, slots + input.slot * kSlotBytes);
  }
  // A sole output is the last call's result. With several, one might overwrite another's input.
  const bool direct =
      outputs_.size() == 1 && chunk.FitsInPlace(*operands, outputs_[0].element_size);
  for (const Call& call : calls_) {
    const ArrayRef sources[] = {arrays[call.operands[0]], arrays[call.operands[1]],
                                arrays[call.operands[2]]};
    if (direct && &call == &calls_.back()) {
      return call.op(sources, operands->at(chunk.row, chunk.column), chunk.count());
    }
    const size_t mask = sources[0].mask | sources[1].mask | sources[2].mask;
    std::byte* result = slots + call.slot * kSlotBytes;
    call.op(sources, result, mask == ArrayRef::kUniform ? kBlock : chunk.count());
    arrays[call.result] = {result, mask};
  }
  for (const Port& output : outputs_) {
    chunk.Deliver(arrays[output.array], *operands++, output.element_size);
  }
}

}  // namespace rt2
