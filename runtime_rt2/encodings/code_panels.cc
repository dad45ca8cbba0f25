#include "runtime_rt2/encodings/code_panels.h"

#include <cstddef>
#include <cstring>
#include <string_view>

#include "runtime_rt2/encodings/panels.h"

namespace rt2 {
namespace {

template <int kBits>
class CodePanels {
 public:
  static constexpr Codec Named(std::string_view name) noexcept {
    return {name, Holds, kLayout, Bytes, Pack, Unpack};
  }

 private:
  static constexpr int64_t kWord = 4;
  static constexpr int64_t kPlanes = 8 / kBits;
  static constexpr int64_t kLineDepth = kWord * kPlanes;
  static constexpr int64_t kLineBytes = kWord * kPanelWidth;
  static constexpr unsigned kMask = (1U << kBits) - 1;
  static constexpr PanelLayout kLayout = {DataType::kUndefined, kWord, kCodeDepthUnit, kPlanes};

  static bool Holds(DataType dtype) { return dtype == DataType::kUint8; }

  static int64_t Bytes(DataType /*dtype*/, const MatrixShape& shape) {
    return StoredElements(kLayout, shape);
  }

  static int64_t OffsetOf(const MatrixShape& shape, int64_t matrix, int64_t row, int64_t column) {
    return StoredIndex(kLayout, shape, matrix, row / kLineDepth * kWord + row % kWord, column);
  }

  // The source is bytes, of which the low bits count.
  static void Pack(const MatrixSource& source, const MatrixShape& shape, std::byte* to) {
    ReadPanelBlocks(source, shape, uint8_t{0}, [&](const MatrixBlock& block, const uint8_t* from) {
      for (int64_t row = block.rows.begin; row < block.rows.end; row += kLineDepth) {
        uint8_t rows[kLineBytes] = {};
        for (int64_t plane = 0; plane < kPlanes; ++plane, from += kLineBytes) {
          for (int64_t i = 0; i < kLineBytes; ++i) rows[i] |= (from[i] & kMask) << (plane * kBits);
        }
        uint8_t line[kLineBytes];
        for (int64_t column = 0; column < kPanelWidth; ++column) {
#pragma GCC unroll 4
          for (int64_t i = 0; i < kWord; ++i)
            line[column * kWord + i] = rows[i * kPanelWidth + column];
        }
        std::memcpy(to + OffsetOf(shape, block.matrix, row, block.columns.begin), line, kLineBytes);
      }
    });
  }

  static void Unpack(const std::byte* from, DataType /*dtype*/, const MatrixShape& shape,
                     const MatrixBlock& block, const Tile& to) {
    for (int64_t column = block.columns.begin; column < block.columns.end; ++column) {
      for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
        const std::byte codes = from[OffsetOf(shape, block.matrix, row, column)];
        *to.at(row - block.rows.begin, column - block.columns.begin) =
            codes >> (row % kLineDepth / kWord * kBits) & std::byte{kMask};
      }
    }
  }
};

}  // namespace

extern const Codec kUint2PanelsCodec = CodePanels<2>::Named("uint2_panels");
extern const Codec kUint4PanelsCodec = CodePanels<4>::Named("uint4_panels");
extern const Codec kUint8PanelsCodec = CodePanels<8>::Named("uint8_panels");

}  // namespace rt2
