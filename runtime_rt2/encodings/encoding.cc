#include "runtime_rt2/encodings/encoding.h"

namespace rt2 {

extern const Codec kPlainCodec, kPanelsCodec, kBfloat16PanelsCodec, kInt8PanelsCodec;

std::span<const Codec* const> Codecs() {
  static constexpr const Codec* kCodecs[] = {
      &kPlainCodec,
      &kPanelsCodec,
      &kBfloat16PanelsCodec,
      &kInt8PanelsCodec,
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

}  // namespace rt2
