#include "runtime_rt2/encodings/scaled_panels.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <vector>

#include "runtime_rt2/base/half.h"

namespace rt2 {
namespace {

float Widened(uint16_t bits, DataType dtype) {
  if (dtype == DataType::kInt16) return static_cast<int16_t>(bits);
  return dtype == DataType::kFloat16 ? Float16ToFloat(bits) : Bfloat16ToFloat(bits);
}

uint16_t Narrowed(float value, DataType dtype) {
  return dtype == DataType::kFloat16 ? FloatToFloat16(value) : FloatToBfloat16(value);
}

template <Encoding kEncoding>
class Scaled {
 public:
  static constexpr Codec Named(std::string_view name) noexcept {
    return {name, Holds, kLayout, Bytes, kFormat.codes == DataType::kInt16 ? Round : Pack, Unpack};
  }

 private:
  static constexpr ScaledFormat kFormat = *ScaledFormatOf(kEncoding);
  static constexpr PanelLayout kLayout = {kFormat.codes, kFormat.interleave(),
                                          kFormat.interleave()};
  using Code = std::conditional_t<kFormat.has_zeros(), uint8_t, uint16_t>;

  static bool Holds(DataType dtype) { return dtype == DataType::kFloat; }

  static int64_t TrailerOffset(const MatrixShape& shape, int64_t matrix, int64_t column) {
    return StoredElements(kLayout, shape) * int64_t{sizeof(Code)} +
           (matrix * PanelCount(shape.columns) + column / kPanelWidth) * kFormat.trailer_bytes();
  }

  static int64_t Bytes(DataType /*dtype*/, const MatrixShape& shape) {
    return TrailerOffset(shape, shape.count, 0);
  }

  // The source is float32.
  static void Round(const MatrixSource& source, const MatrixShape& shape, std::byte* to) {
    // A source that lies in rows is best read several cache lines at a time.
    const int64_t width = (source.column_stride == 1 ? 4 : 1) * kPanelWidth;
    const auto round_panel = RT2_DISPATCH(kInt16PanelKernels).round_panel;
    std::vector<float> floats(shape.depth * width);
    for (int64_t matrix = 0; matrix < shape.count; ++matrix) {
      for (int64_t first = 0; first < shape.columns; first += width) {
        const Range columns = {first, std::min(shape.columns, first + width)};
        if (columns.size() < width) std::ranges::fill(floats, 0);
        ReadBlock(source, shape, {matrix, {0, shape.depth}, columns},
                  reinterpret_cast<std::byte*>(floats.data()), width);
        for (int64_t column = first; column < columns.end && shape.depth > 0;
             column += kPanelWidth) {
          round_panel(&floats[column - first], width, shape.depth,
                      to + StoredIndex(kLayout, shape, matrix, 0, column) * sizeof(Code),
                      reinterpret_cast<float*>(to + TrailerOffset(shape, matrix, column)));
        }
      }
    }
  }

  static void Pack(const MatrixSource& source, const MatrixShape& shape, std::byte* to) {
    // An exclusive or with it takes uint8 to int8.
    const Code flip = source.dtype == DataType::kUint8 ? 0x80 : 0;
    EncodePanels<kLayout>(source, shape, flip, reinterpret_cast<Code*>(to),
                          [flip](Code code) { return static_cast<Code>(code ^ flip); });
    for (int64_t index = 0; index < shape.count * shape.columns; ++index) {
      const int64_t column = index % shape.columns;
      const int64_t lane = column % kPanelWidth;
      std::byte* trailer = to + TrailerOffset(shape, index / shape.columns, column);
      const auto store = [&](const float* factors, int64_t offset) {
        reinterpret_cast<float*>(trailer + offset)[lane] = factors != nullptr ? factors[index] : 1;
      };
      store(source.scales, 0);
      if (kFormat.has_gains()) store(source.gains, ScaledFormat::kGainsOffset);
      if (kFormat.has_zeros()) {
        trailer[ScaledFormat::kZerosOffset + lane] =
            (source.zeros != nullptr ? source.zeros[index] : std::byte{0}) ^ std::byte(flip);
      }
    }
  }

  static float Decode(Code code, const std::byte* trailer, int64_t lane) {
    const auto factor = [&](int64_t offset) {
      return reinterpret_cast<const float*>(trailer + offset)[lane];
    };
    if (!kFormat.has_zeros()) return Widened(code, kFormat.codes) * factor(0);
    const auto zero = static_cast<int8_t>(trailer[ScaledFormat::kZerosOffset + lane]);
    const float value = static_cast<float>(static_cast<int8_t>(code) - zero) * factor(0);
    if (!kFormat.has_gains()) return value;
    return Widened(Narrowed(value, kFormat.rounding), kFormat.rounding) *
           factor(ScaledFormat::kGainsOffset);
  }

  static void Unpack(const std::byte* from, DataType /*dtype*/, const MatrixShape& shape,
                     const MatrixBlock& block, const Tile& to) {
    DecodePanels<kLayout>(reinterpret_cast<const Code*>(from), shape, block, to,
                          [&](Code code, int64_t column) {
                            return Decode(code, from + TrailerOffset(shape, block.matrix, column),
                                          column % kPanelWidth);
                          });
  }
};

}  // namespace

extern const Codec kScaledFloat16Codec = Scaled<Encoding::kScaledFloat16>::Named("scaled_float16");
extern const Codec kScaledBfloat16Codec =
    Scaled<Encoding::kScaledBfloat16>::Named("scaled_bfloat16");
extern const Codec kScaledInt8Codec = Scaled<Encoding::kScaledInt8>::Named("scaled_int8");
extern const Codec kScaledInt8ToFloat16Codec =
    Scaled<Encoding::kScaledInt8ToFloat16>::Named("scaled_int8_to_float16");
extern const Codec kScaledInt8ToBfloat16Codec =
    Scaled<Encoding::kScaledInt8ToBfloat16>::Named("scaled_int8_to_bfloat16");
extern const Codec kInt16PanelsCodec = Scaled<Encoding::kInt16Panels>::Named("int16_panels");
extern const Codec kScaledInt8PairsCodec =
    Scaled<Encoding::kScaledInt8Pairs>::Named("scaled_int8_pairs");

}  // namespace rt2
