// Float32 rounded to bfloat16, in panels [ceil(depth / 2), 16, 2]. Rows 2i and 2i + 1 of a column
// lie side by side, as one lane of a bfloat16 dot instruction takes them.
#include "runtime_rt2/encodings/bfloat16.h"
#include "runtime_rt2/encodings/panels.h"

namespace rt2 {
namespace {

constexpr PanelLayout kLayout = {DataType::kBfloat16, 2, 2};

bool Holds(DataType dtype) { return dtype == DataType::kFloat; }

int64_t Bytes(DataType /*dtype*/, const MatrixShape& shape) {
  return StoredElements(kLayout, shape) * static_cast<int64_t>(sizeof(uint16_t));
}

void Pack(const MatrixSource& source, const MatrixShape& shape, std::byte* to) {
  EncodePanels<kLayout>(source, shape, 0.0F, reinterpret_cast<uint16_t*>(to),
                        [](float value) { return FactorAsBfloat16(value); });
}

void Unpack(const std::byte* from, DataType /*dtype*/, const MatrixShape& shape,
            const MatrixBlock& block, const Tile& to) {
  DecodePanels<kLayout>(reinterpret_cast<const uint16_t*>(from), shape, block, to,
                        [](uint16_t bits, int64_t /*column*/) { return Bfloat16ToFloat(bits); });
}

}  // namespace

extern const Codec kBfloat16PanelsCodec = {"bfloat16_panels", Holds, kLayout, Bytes, Pack, Unpack};

}  // namespace rt2
