// Elements of any type, dense and row-major.
#include "runtime_rt2/encodings/encoding.h"
#include "runtime_rt2/encodings/source.h"
#include "runtime_rt2/simd/tile.h"

namespace rt2 {
namespace {

bool Holds(DataType dtype) { return SizeOf(dtype) != 0; }

int64_t Bytes(DataType dtype, const MatrixShape& shape) {
  return shape.count * shape.depth * shape.columns * static_cast<int64_t>(SizeOf(dtype));
}

void Pack(const MatrixSource& source, const MatrixShape& shape, std::byte* to) {
  for (int64_t matrix = 0; matrix < shape.count; ++matrix) {
    ReadBlock(source, shape, {matrix, {0, shape.depth}, {0, shape.columns}},
              to + Bytes(source.dtype, {matrix, shape.depth, shape.columns}), shape.columns);
  }
}

void Unpack(const std::byte* from, DataType dtype, const MatrixShape& shape,
            const MatrixBlock& block, const Tile& to) {
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  CopyTile(Tile::Reading(from, shape.columns * size, size)
               .From(block.matrix * shape.depth + block.rows.begin, block.columns.begin),
           to, block.rows.size(), block.columns.size(), size);
}

}  // namespace

extern const Codec kPlainCodec = {
    .name = "plain", .holds = Holds, .bytes = Bytes, .pack = Pack, .unpack = Unpack};

}  // namespace rt2
