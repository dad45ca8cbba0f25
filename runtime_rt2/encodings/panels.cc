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

void Unpack(const std::byte* from, DataType /*dtype*/, const MatrixShape& shape,
            const MatrixBlock& block, const Tile& to) {
  DecodePanels<kLayout>(reinterpret_cast<const uint32_t*>(from), shape, block, to,
                        [](uint32_t bits, int64_t /*column*/) { return bits; });
}

}  // namespace

extern const Codec kPanelsCodec = {"panels", Holds, kLayout, Bytes, Pack, Unpack};

}  // namespace rt2
