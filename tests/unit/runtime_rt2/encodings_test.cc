// Every row of the table of encodings, and the bytes that each has promised to keep.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <set>
#include <span>
#include <vector>

#include "runtime_rt2/base/half.h"
#include "runtime_rt2/encodings/code_panels.h"
#include "runtime_rt2/encodings/int8_panels.h"
#include "runtime_rt2/encodings/scaled_panels.h"

namespace rt2 {
namespace {

using Bytes = std::vector<std::byte>;

// Small integers, which every encoding holds exactly, or within far less than 1/2.
int Element(int64_t matrix, int64_t row, int64_t column) {
  return static_cast<int>((matrix * 101 + row * 37 + column * 11) % 251) - 125;
}

void Store(DataType dtype, int value, std::byte* to) {
  const auto as_float = static_cast<float>(value);
  if (dtype == DataType::kFloat16) value = FloatToFloat16(as_float);
  if (dtype == DataType::kBfloat16) value = FloatToBfloat16(as_float);
  std::memcpy(to, dtype == DataType::kFloat ? static_cast<const void*>(&as_float) : &value,
              SizeOf(dtype));
}

template <class Value>
Bytes Packed(const Codec& codec, DataType dtype, const MatrixShape& shape, MatrixSource source,
             const Value& value) {
  for (const ScaledFormat& format : kScaledFormats) {
    if (&CodecOf(format.encoding) == &codec && format.codes != DataType::kInt16)
      source.dtype = format.codes;
  }
  Bytes elements(shape.count * shape.depth * shape.columns * SizeOf(source.dtype));
  const int64_t tap_rows = shape.depth / source.taps;
  for (int64_t matrix = 0; matrix < shape.count; ++matrix) {
    for (int64_t row = 0; row < shape.depth; ++row) {
      for (int64_t column = 0; column < shape.columns; ++column) {
        const int64_t index = matrix * source.matrix_stride + row / tap_rows * source.tap_stride +
                              row % tap_rows * source.row_stride + column * source.column_stride;
        Store(source.dtype, value(matrix, row, column), &elements[index * SizeOf(source.dtype)]);
      }
    }
  }
  source.data = elements.data();
  constexpr size_t kGuardBytes = 64;
  Bytes packed(codec.bytes(dtype, shape) + kGuardBytes);
  codec.pack(source, shape, packed.data());
  EXPECT_EQ(Bytes(packed.end() - kGuardBytes, packed.end()), Bytes(kGuardBytes));
  packed.resize(packed.size() - kGuardBytes);
  return packed;
}

MatrixSource RowMajor(DataType dtype, const MatrixShape& shape) {
  return {nullptr, dtype, shape.depth * shape.columns, shape.columns, 1};
}

void ExpectUnpacks(const Codec& codec, DataType dtype, const MatrixShape& shape,
                   const Bytes& packed, const MatrixBlock& block) {
  // Column by column, as the lookup of a tied embedding wants it.
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  Bytes actual(block.rows.size() * block.columns.size() * size), expected = actual;
  codec.unpack(packed.data(), dtype, shape, block, {actual.data(), size, block.rows.size() * size});
  if (&codec == &CodecOf(Encoding::kInt16Panels)) {
    for (float& value : std::span(reinterpret_cast<float*>(actual.data()), actual.size() / size)) {
      EXPECT_NEAR(value, std::round(value), 0.006);
      value = static_cast<float>(std::lround(value));
    }
  }
  const int mask = codec.layout.sharing > 1 ? (1 << 8 / codec.layout.sharing) - 1 : -1;
  std::byte* next = expected.data();
  for (int64_t column = block.columns.begin; column < block.columns.end; ++column) {
    for (int64_t row = block.rows.begin; row < block.rows.end; ++row, next += size)
      Store(dtype, Element(block.matrix, row, column) & mask, next);
  }
  EXPECT_EQ(actual, expected);
}

void ExpectRoundTrip(const Codec& codec, DataType dtype, const MatrixShape& shape) {
  const auto [count, depth, columns] = shape;
  SCOPED_TRACE(testing::Message() << codec.name << ' ' << Name(dtype) << ' ' << depth);
  const Bytes packed = Packed(codec, dtype, shape, RowMajor(dtype, shape), Element);
  const MatrixSource transposed = {nullptr, dtype, depth * columns, 1, depth};
  const MatrixSource filter = {nullptr, dtype, depth * columns, 3, depth, 3, 1};
  EXPECT_EQ(Packed(codec, dtype, shape, transposed, Element), packed);
  EXPECT_EQ(Packed(codec, dtype, shape, filter, Element), packed);
  ExpectUnpacks(codec, dtype, shape, packed, {0, {0, depth}, {0, columns}});
  ExpectUnpacks(codec, dtype, shape, packed, {count - 1, {1, depth - 1}, {columns / 3, columns}});
}

TEST(Encodings, UnpackWhatTheyPackFromAnyLayout) {
  for (const Codec* codec : Codecs()) {
    std::vector types = {DataType::kFloat, DataType::kInt32, DataType::kInt8, DataType::kUint8};
    std::erase_if(types, [&](DataType dtype) { return !codec->holds(dtype); });
    EXPECT_FALSE(types.empty()) << codec->name;
    for (const DataType dtype : types) {
      for (const MatrixShape shape : {MatrixShape{1, 3, 1}, {1, 96, 32}, {3, 141, 37}})
        ExpectRoundTrip(*codec, dtype, shape);
      EXPECT_EQ(codec->bytes(dtype, {1, 5, 0}), 0);
    }
  }
}

TEST(Encodings, KeepTheirNumbersAndLayouts) {
  const MatrixShape shape = {2, 5, 17};
  const auto expect = [&]<class T>(Encoding encoding, int number, std::string_view name,
                                   DataType dtype, size_t bytes, size_t index, T stored) {
    EXPECT_EQ(static_cast<int>(encoding), number);
    EXPECT_EQ(CodecOf(encoding).name, name);
    const Bytes packed = Packed(CodecOf(encoding), dtype, shape, RowMajor(dtype, shape),
                                [](int64_t matrix, int64_t row, int64_t column) {
                                  return matrix == 1 && row == 3 && column == 2 ? 1 : 0;
                                });
    ASSERT_EQ(packed.size(), bytes);
    EXPECT_EQ(reinterpret_cast<const T*>(packed.data())[index], stored) << name;
  };
  using enum Encoding;
  expect(kPlain, 0, "plain", DataType::kFloat, 680, 85 + 3 * 17 + 2, 1.0F);
  expect(kPanels, 1, "panels", DataType::kFloat, 1280, 160 + 3 * 16 + 2, 1.0F);
  expect(kBfloat16Panels, 2, "bfloat16_panels", DataType::kFloat, 768, 192 + 32 + 2 * 2 + 1,
         uint16_t{0x3F80});
  expect(kInt8Panels, 3, "int8_panels", DataType::kInt8, 1024 + 16, 512 + 2 * 4 + 3, int8_t{1});
  constexpr size_t kIndex = 160 + 3 * 16 + 2;
  expect(kScaledFloat16, 4, "scaled_float16", DataType::kFloat, 640 + 4 * 64, kIndex,
         uint16_t{0x3C00});
  expect(kScaledBfloat16, 5, "scaled_bfloat16", DataType::kFloat, 640 + 4 * 64, kIndex,
         uint16_t{0x3F80});
  expect(kScaledInt8, 6, "scaled_int8", DataType::kFloat, 320 + 4 * 80, kIndex, int8_t{1});
  expect(kScaledInt8ToFloat16, 7, "scaled_int8_to_float16", DataType::kFloat, 320 + 4 * 144, kIndex,
         int8_t{1});
  expect(kScaledInt8ToBfloat16, 8, "scaled_int8_to_bfloat16", DataType::kFloat, 320 + 4 * 144,
         kIndex, int8_t{1});
  constexpr size_t kPairIndex = 192 + 32 + 2 * 2 + 1;
  expect(kInt16Panels, 9, "int16_panels", DataType::kFloat, 768 + 4 * 64, kPairIndex,
         int16_t{32766});
  expect(kScaledInt8Pairs, 10, "scaled_int8_pairs", DataType::kFloat, 384 + 4 * 80, kPairIndex,
         int8_t{1});
  expect(kUint2Panels, 11, "uint2_panels", DataType::kUint8, 256, 128 + 2 * 4 + 3, uint8_t{1});
  expect(kUint4Panels, 12, "uint4_panels", DataType::kUint8, 512, 256 + 2 * 4 + 3, uint8_t{1});
  expect(kUint8Panels, 13, "uint8_panels", DataType::kUint8, 1024, 512 + 2 * 4 + 3, uint8_t{1});
}

TEST(CodePanels, KeepEachFourRowsInAPlaneOfBits) {
  const MatrixShape shape = {1, 16, 1};
  const Bytes packed =
      Packed(CodecOf(CodePanelsOf(4)), DataType::kUint8, shape, RowMajor(DataType::kUint8, shape),
             [](auto, int64_t row, auto) { return static_cast<int>(row); });
  EXPECT_EQ(packed[1], std::byte{0x51});
  EXPECT_EQ(packed[64 + 2], std::byte{0xEA});
}

TEST(ScaledPanels, KeepTheirTrailers) {
  const uint8_t code = 200;
  const std::byte zero{100};
  const float scale = 0.1F, gain = 3;
  const Codec& codec = CodecOf(Encoding::kScaledInt8ToFloat16);
  std::vector<float> packed(codec.bytes(DataType::kFloat, {}) / sizeof(float));
  const auto bytes = std::as_writable_bytes(std::span(packed));
  codec.pack({.data = reinterpret_cast<const std::byte*>(&code),
              .dtype = DataType::kUint8,
              .zeros = &zero,
              .scales = &scale,
              .gains = &gain},
             {}, bytes.data());
  EXPECT_EQ(static_cast<int8_t>(bytes[0]), 200 - 128);
  EXPECT_EQ(packed[16 / 4], scale);
  EXPECT_EQ(static_cast<int8_t>(bytes[16 + 64]), 100 - 128);
  EXPECT_EQ(packed[(16 + 80) / 4], gain);
  float value = 0;
  codec.unpack(bytes.data(), DataType::kFloat, {}, {0, {0, 1}, {0, 1}},
               {reinterpret_cast<std::byte*>(&value), 0, 0});
  EXPECT_EQ(value, 30);
}

TEST(Int8Panels, TakeUint8AsItsValueLess128) {
  const MatrixShape shape = {1, 7, 5};
  const Codec& codec = CodecOf(Encoding::kInt8Panels);
  EXPECT_EQ(Packed(codec, DataType::kInt8, shape, RowMajor(DataType::kUint8, shape),
                   [](auto... index) { return Element(index...) + 128; }),
            Packed(codec, DataType::kInt8, shape, RowMajor(DataType::kInt8, shape), Element));
}

// The greatest magnitude that an int16 sum over those lines can reach.
int WorstSum(const int8_t* panel, const std::vector<int>& lines) {
  int worst = 0;
  for (int lane = 0; lane < kInt8LineBytes / 2; ++lane) {
    int sums[2] = {};
    for (const int line : lines) {
      for (const int8_t weight : std::span(panel + line * kInt8LineBytes + 2 * lane, 2))
        sums[weight < 0 ? 1 : 0] += std::abs(weight) * UINT8_MAX;
    }
    worst = std::max({worst, sums[0], sums[1]});
  }
  return worst;
}

TEST(Int8Panels, HintsNameEachLineOnceAndNoGroupOverflows) {
  const MatrixShape shape = {1, 70 * kInt8LineDepth - 1, kPanelWidth};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const Bytes packed = Packed(CodecOf(Encoding::kInt8Panels), DataType::kInt8, shape,
                              RowMajor(DataType::kInt8, shape), [&](auto, int64_t row, auto) {
                                const int most = 127 >> (row / kInt8LineDepth % 5);
                                return static_cast<int>(random() % (2 * most + 1)) - most;
                              });
  const auto* panel = reinterpret_cast<const int8_t*>(packed.data());
  const OverflowHint* hints = OverflowHints(panel, shape);
  std::set<int> named, sizes;
  for (int first = 0; first < 70;) {
    const int size = hints[first].group_size();
    std::vector<int> lines;
    for (int i = 0; i < std::max(size, 1); ++i)
      lines.push_back(first / kHintWindow * kHintWindow + hints[first + i].line());
    EXPECT_EQ(WorstSum(panel, lines) <= INT16_MAX, size > 0);
    named.insert(lines.begin(), lines.end());
    sizes.insert(size);
    first += std::max(size, 1);
  }
  EXPECT_EQ(named.size(), 70);
  EXPECT_EQ(*named.rbegin(), 69);
  EXPECT_THAT(sizes, testing::IsSupersetOf({0, kLargestHintGroup}));
}

TEST(Int8Panels, ColumnSumsExceedInt16) {
  const std::vector<int8_t> weights(2 * 1000, -128);
  const std::vector<int64_t> zeros = {0, 2}, offsets = {7, -7};
  std::vector<int32_t> sums(kColumnSumCount * 2);
  ComputeColumnSums({std::as_bytes(std::span(weights)).data(), DataType::kInt8, 0, 1, 1000},
                    {1, 1000, 2}, zeros, offsets, sums.data());
  EXPECT_THAT(sums, testing::ElementsAre(-128'000, -130'000, 7, -7, 128'000, 128'000));
}

}  // namespace
}  // namespace rt2
