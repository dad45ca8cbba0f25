#include "runtime_rt2/encodings/encoding.h"

#include "runtime_rt2/simd/tile.h"

namespace rt2 {

extern const Codec kPlainCodec, kPanelsCodec, kBfloat16PanelsCodec, kInt8PanelsCodec,
    kScaledFloat16Codec, kScaledBfloat16Codec, kScaledInt8Codec, kScaledInt8ToFloat16Codec,
    kScaledInt8ToBfloat16Codec, kInt16PanelsCodec, kScaledInt8PairsCodec, kUint2PanelsCodec,
    kUint4PanelsCodec, kUint8PanelsCodec;

std::span<const Codec* const> Codecs() {
  static constexpr const Codec* kCodecs[] = {
      &kPlainCodec,
      &kPanelsCodec,
      &kBfloat16PanelsCodec,
      &kInt8PanelsCodec,
      &kScaledFloat16Codec,
      &kScaledBfloat16Codec,
      &kScaledInt8Codec,
      &kScaledInt8ToFloat16Codec,
      &kScaledInt8ToBfloat16Codec,
      &kInt16PanelsCodec,
      &kScaledInt8PairsCodec,
      &kUint2PanelsCodec,
      &kUint4PanelsCodec,
      &kUint8PanelsCodec,
  };
  return kCodecs;
}

MatrixShape MatrixShape::Of(std::span<const int64_t> dims) {
  MatrixShape shape;
  for (const int64_t size : dims) shape = {shape.count * shape.depth, shape.columns, size};
  return shape;
}

int64_t EncodedBytes(Encoding encoding, DataType dtype, std::span<const int64_t> dims) {
  return CodecOf(encoding).bytes(dtype, MatrixShape::Of(dims));
}

void UnpackTensor(Encoding encoding, DataType dtype, std::span<const int64_t> dims,
                  const std::byte* from, std::byte* to) {
  const MatrixShape shape = MatrixShape::Of(dims);
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  const int64_t row_bytes = shape.columns * size;
  if (shape.depth == 0 || shape.columns == 0) return;
  for (int64_t matrix = 0; matrix < shape.count; ++matrix) {
    CodecOf(encoding).unpack(from, dtype, shape, {matrix, {0, shape.depth}, {0, shape.columns}},
                             {to + matrix * shape.depth * row_bytes, row_bytes, size});
  }
}

}  // namespace rt2
