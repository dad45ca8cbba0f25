// Panels [depth, 16] of float32, or of int32 that each hold two int16 of neighbouring rows. One
// step of depth is one cache line.
#include "runtime_rt2/encodings/panels.h"

namespace rt2 {
namespace {

constexpr PanelLayout kLayout = {};

bool Holds(DataType dtype) { return dtype == DataType::kFloat || dtype == DataType::kInt32; }

// A device may keep the panels that a step makes in a narrower type.
int64_t Bytes(DataType dtype, const MatrixShape& shape) {
  return StoredElements(kLayout, shape) * static_cast<int64_t>(SizeOf(dtype));
}

void Pack(const MatrixSource& source, const MatrixShape& shape, std::byte* to) {
  ForEachPanelBlock(source, shape, [&](const MatrixBlock& block) {
    const int64_t first =
        StoredIndex(kLayout, shape, block.matrix, block.rows.begin, block.columns.begin);
    ReadBlock(source, shape, block, to + first * sizeof(uint32_t), kPanelWidth);
  });
}

void Unpack(const std::byte* from, DataType dtype, const MatrixShape& shape,
            const MatrixBlock& block, const Tile& to) {
  UnpackStored(Encoding::kPanels, from, dtype, shape, block, to);
}

}  // namespace

void UnpackStored(Encoding encoding, const std::byte* from, DataType dtype,
                  const MatrixShape& shape, const MatrixBlock& block, const Tile& to) {
  const PanelLayout& layout = CodecOf(encoding).layout;
  const auto size = static_cast<int64_t>(SizeOf(StoredType(encoding, dtype)));
  const int64_t interleave = layout.interleave;
  for (int64_t column = block.columns.begin; column < block.columns.end;) {
    const int64_t end = std::min(block.columns.end, RoundUp(column + 1, kPanelWidth));
    // Within a panel, the rows that have the same place in their lines lie evenly apart.
    for (int64_t skip = 0; skip < std::min(interleave, block.rows.size()); ++skip) {
      const int64_t first =
          StoredIndex(layout, shape, block.matrix, block.rows.begin + skip, column);
      const Tile source =
          Tile::Reading(from + first * size, interleave * kPanelWidth * size, interleave * size);
      const Tile target = {to.at(skip, column - block.columns.begin), interleave * to.row_step,
                           to.column_step};
      const int64_t rows = DivideUp(block.rows.size() - skip, interleave);
      if (end - column == 1) {
        CopyTile(source.Transposed(), target.Transposed(), 1, rows, size);
      } else {
        CopyTile(source, target, rows, end - column, size);
      }
    }
    column = end;
  }
}

extern const Codec kPanelsCodec = {"panels", Holds, kLayout, Bytes, Pack, Unpack};

}  // namespace rt2
