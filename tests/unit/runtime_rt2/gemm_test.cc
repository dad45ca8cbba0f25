// Every row of the micro-kernel table that this CPU can run, through the drivers and against plain
// loops. The weights go through their encoding, so a new row needs no new test.
#include "runtime_rt2/cpu/gemm/gemm.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/half.h"
#include "runtime_rt2/cpu/gemm/block_scaling.h"
#include "runtime_rt2/cpu/gemm/winograd.h"
#include "runtime_rt2/encodings/int8_panels.h"
#include "runtime_rt2/encodings/scaled_panels.h"
#include "runtime_rt2/simd/tile.h"
#include "runtime_rt2/threads/thread_pool.h"

namespace rt2 {
namespace {

using enum DataType;

constexpr int kThreads = 3;
// As docs/flags.md states them.
constexpr double kInt16Bound = 2.5e-4;
constexpr double kInt16WinogradBound = 1e-3;
constexpr uint32_t kUntouched = 0xDEADBEEF;

class Buffer {
 public:
  explicit Buffer(size_t bytes, std::byte fill = {}) : storage_(bytes + kCacheLine, fill) {}

  std::byte* data() {
    return storage_.data() + -std::bit_cast<uintptr_t>(storage_.data()) % kCacheLine;
  }
  template <class T>
  T* as() {
    return reinterpret_cast<T*>(data());
  }

 private:
  std::vector<std::byte> storage_;
};

// A sum of products, and the sum of their magnitudes.
struct Sum {
  double value = 0;
  double magnitude = 0;
};

struct Sizes {
  int64_t batches, rows, depth, columns;
};

// Random operands and a random epilogue for one product, and its check.
class Trial {
 public:
  Trial(const MicroKernel& kernel, const Sizes& sizes, std::mt19937& random)
      : kernel_(kernel),
        sizes_(sizes),
        random_(random),
        activations_(kernel.format.activations),
        weight_type_(kernel.format.quantized() ? kInt8 : activations_),
        weight_dims_{sizes.batches, sizes.depth, sizes.columns} {
    MakeWeights();
  }

  // The activations are [batches, rows, depth], with gaps, and perhaps transposed.
  void Multiply() {
    const auto [batches, rows, depth, columns] = sizes_;
    const bool transposed = Flip();
    const int64_t stride = (transposed ? rows : depth) + Between(0, 3);
    const std::array dims = {batches, rows, depth};
    const std::array<int64_t, 3> strides = {stride * (transposed ? depth : rows),
                                            transposed ? 1 : stride, transposed ? stride : 1};
    a_ = RandomActivations(batches * strides[0]);
    GemmProblem problem = ProblemWith(GemmActivations::OfMatrices({activations_, dims, strides}));
    const std::array<int64_t, 3> weight_strides = {depth * columns, columns, 1};
    const bool packs = kernel_.format.weights == Encoding::kPanels && Flip();
    if (packs) problem.b = GemmWeights({weight_type_, weight_dims_, weight_strides});
    Check<Gemm>(problem, packs ? weights_.data() : encoded_.data(), 2e-6,
                [&](int64_t batch, int64_t row, int64_t k) {
                  return batch * strides[0] + row * strides[1] + k * strides[2];
                });
  }

  // A batch is a group of channels.
  template <class Driver>
  void Convolve(const Window& window, double tolerance) {
    a_ = RandomActivations(window.images * window.image_stride);
    const int64_t channels = window.channels / sizes_.batches;
    Check<Driver>(ProblemWith(GemmActivations::OfImage(activations_, window, sizes_.batches)),
                  encoded_.data(), tolerance, [&](int64_t group, int64_t row, int64_t k) {
                    int64_t offset = 0;
                    if (!window.Locate(window.OutputPixel(row), k / channels, offset))
                      return int64_t{-1};
                    return offset + group * channels + k % channels;
                  });
  }

 private:
  // Of an activation, or -1 for padding.
  using IndexOf = std::function<int64_t(int64_t batch, int64_t row, int64_t k)>;

  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool Flip() { return Between(0, 1) == 1; }
  // Exact in every 16-bit float, since a micro-kernel may round its activations to one.
  float ShortFloat() { return static_cast<float>(Between(-127, 127)) / 32; }
  std::vector<float> ShortFloats(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = ShortFloat();
    return values;
  }

  Buffer RandomActivations(int64_t count) {
    Buffer buffer(count * SizeOf(activations_));
    for (int64_t i = 0; i < count; ++i) {
      if (activations_ == kFloat) buffer.as<float>()[i] = ShortFloat();
      // Rounding to bytes keeps these, whichever share a scale.
      if (kernel_.format.byte_block > 0) buffer.as<float>()[i] = 3.0F * Between(-1, 1);
      if (activations_ == kInt32) buffer.as<uint32_t>()[i] = random_();
      if (activations_ == kUint8) buffer.as<uint8_t>()[i] = Flip() ? UINT8_MAX : random_();
    }
    return buffer;
  }

  MatrixShape WeightShape() const { return MatrixShape::Of(weight_dims_); }
  MatrixSource WeightSource() {
    return {weights_.data(), weight_type_, sizes_.depth * sizes_.columns, sizes_.columns, 1};
  }

  // The weights come out at most 1, like the others.
  void PackRandomCodes(const ScaledFormat& format) {
    const MatrixShape shape = WeightShape();
    const int64_t columns = shape.count * shape.columns;
    std::vector<uint16_t> codes(columns * shape.depth);
    for (uint16_t& code : codes) {
      code = format.codes == kInt8      ? random_()
             : format.codes == kFloat16 ? FloatToFloat16(ShortFloat() / 3)
                                        : FloatToBfloat16(ShortFloat() / 3);
    }
    std::vector<std::byte> zeros(columns);
    for (std::byte& zero : zeros) zero = static_cast<std::byte>(random_());
    std::vector<float> scales = ShortFloats(columns);
    for (float& scale : scales) scale /= format.codes == kInt8 ? 4001 : 7;
    const std::vector<float> gains = ShortFloats(columns);
    MatrixSource source = WeightSource();
    source.data = BytesOf(codes.data());
    source.dtype = format.codes;
    source.zeros = zeros.data();
    source.scales = scales.data();
    source.gains = gains.data();
    CodecOf(format.encoding).pack(source, shape, encoded_.data());
  }

  // All batches share the scales and zeros.
  void MakeBlockWeights() {
    const MatrixShape shape = WeightShape();
    const Codec& codec = CodecOf(kernel_.format.weights);
    const int levels = 1 << 8 / codec.layout.sharing;
    const int64_t unit = kernel_.format.byte_block > 0 ? kernel_.format.byte_block : 16;
    scaling_.block_size = unit * (Flip() ? 3 : 1);
    const MatrixShape numbers = {1, DivideUp(shape.depth, scaling_.block_size), shape.columns};
    block_scales_ = ShortFloats(StoredElements({}, numbers));
    for (float& scale : block_scales_) scale /= 4.0F * levels;
    block_zeros_.assign(block_scales_.size(), levels / 2);
    scaling_.scales = {kFloat, 64, {BytesOf(block_scales_.data()), 64 * numbers.depth}};
    if (Flip()) {
      for (uint8_t& zero : block_zeros_) zero = random_() % levels;
      scaling_.zeros = {kUint8, 16, {BytesOf(block_zeros_.data()), 16 * numbers.depth}};
    }
    std::vector<uint8_t> codes(shape.count * shape.depth * shape.columns);
    for (int64_t i = 0; i < std::ssize(codes); ++i) {
      const int64_t block = i / shape.columns % shape.depth / scaling_.block_size;
      const int64_t at = StoredIndex({}, numbers, 0, block, i % shape.columns);
      codes[i] = random_() % levels;
      weights_.as<float>()[i] = static_cast<float>(codes[i] - block_zeros_[at]) * block_scales_[at];
    }
    MatrixSource source = WeightSource();
    source.data = BytesOf(codes.data());
    source.dtype = weight_type_ = kUint8;
    encoded_ = Buffer(codec.bytes(kUint8, shape));
    codec.pack(source, shape, encoded_.data());
  }

  // `weights_` ends up with the values that the encoding keeps.
  void MakeWeights() {
    const MatrixShape shape = WeightShape();
    const int64_t count = shape.count * shape.depth * shape.columns;
    const auto size = static_cast<int64_t>(SizeOf(weight_type_));
    weights_ = Buffer(count * size);
    if (IsCodePanels(kernel_.format.weights)) return MakeBlockWeights();
    const int largest = 128 >> Between(0, 3);  // Smaller bytes give larger groups of lines.
    for (int64_t i = 0; i < count; ++i) {
      if (weight_type_ == kFloat)
        weights_.as<float>()[i] = static_cast<float>(Between(-999999, 999999)) / 999999;
      if (weight_type_ == kInt32) weights_.as<uint32_t>()[i] = random_();
      if (weight_type_ == kInt8)
        weights_.as<int8_t>()[i] = static_cast<int8_t>(Between(-largest, largest - 1));
    }
    const Codec& codec = CodecOf(kernel_.format.weights);
    encoded_ = Buffer(codec.bytes(weight_type_, shape));
    const ScaledFormat* format = ScaledFormatOf(kernel_.format.weights);
    if (format != nullptr && format->codes != kInt16) {
      PackRandomCodes(*format);
    } else {
      codec.pack(WeightSource(), shape, encoded_.data());
    }
    for (int64_t matrix = 0; matrix < shape.count; ++matrix) {
      codec.unpack(encoded_.data(), weight_type_, shape,
                   {matrix, {0, shape.depth}, {0, shape.columns}},
                   {weights_.data() + matrix * shape.depth * shape.columns * size,
                    shape.columns * size, size});
    }
  }

  GemmProblem ProblemWith(const GemmActivations& a) const {
    static constexpr std::array<int64_t, 3> kNoStrides = {};
    return {&kernel_,
            sizes_.batches,
            sizes_.rows,
            sizes_.depth,
            sizes_.columns,
            a,
            GemmWeights({weight_type_, weight_dims_, kNoStrides, kernel_.format.weights})};
  }

  // With zero points for each column of each batch.
  Dequantization MakeDequantization(bool has_w_zero) {
    const int64_t columns = sizes_.batches * sizes_.columns;
    std::vector<int64_t> zeros(columns);
    w_zero_.resize(columns);
    for (int64_t i = 0; has_w_zero && i < columns; ++i)
      zeros[i] = w_zero_[i] = static_cast<int8_t>(random_());  // NOLINT(*-char-misuse)
    column_sums_.resize(kColumnSumCount * columns);
    ComputeColumnSums(WeightSource(), WeightShape(), zeros, {}, column_sums_.data());
    x_zero_ = random_();
    return {.x_zero = x_zero_,
            .column_sums = {column_sums_.data(), columns},
            .w_zero = has_w_zero ? w_zero_.data() : nullptr};
  }

  Sum PlainSum(const std::vector<int64_t>& indices, int64_t batch, int64_t column) {
    Sum sum;
    uint32_t wrapped = 0;
    const std::byte* a = a_.data();
    const std::byte* b = weights_.data();
    const auto at = []<class T>(T, const std::byte* data, int64_t index) {
      return reinterpret_cast<const T*>(data)[index];
    };
    for (int64_t k = 0; k < sizes_.depth; ++k) {
      const int64_t i = indices[k];
      const int64_t j = (batch * sizes_.depth + k) * sizes_.columns + column;
      if (i < 0) continue;
      if (activations_ == kFloat) {
        const double product = double{at(0.0F, a, i)} * at(0.0F, b, j);
        sum = {sum.value + product, sum.magnitude + std::abs(product)};
      } else if (activations_ == kUint8) {
        wrapped += (at(uint8_t{}, a, i) - x_zero_) *
                   (at(int8_t{}, b, j) - w_zero_[batch * sizes_.columns + column]);
      } else {
        for (const int half : {0, 1})
          wrapped += at(int16_t{}, a, 2 * i + half) * at(int16_t{}, b, 2 * j + half);
      }
    }
    return activations_ == kFloat ? sum
                                  : Sum{static_cast<double>(static_cast<int32_t>(wrapped)), 0};
  }

  template <class Driver>
  void Check(const GemmProblem& problem, const std::byte* b, double tolerance,
             const IndexOf& index_of) {
    constexpr bool kWinograd = std::is_same_v<Driver, Winograd>;
    const int64_t rows = problem.OutputRows(sizes_.batches - 1, {0, sizes_.rows}).end;
    const int64_t columns = problem.OutputColumns(sizes_.batches - 1, {0, sizes_.columns}).end;
    const int64_t stride = columns + 1;
    if (kernel_.rounds()) tolerance += kWinograd ? kInt16WinogradBound : kInt16Bound;
    std::vector<uint32_t> y(rows * stride, kUntouched);
    const std::vector<float> bias = ShortFloats(columns);
    const std::vector<float> addend = ShortFloats(rows * columns);
    const std::vector<float> gate = ShortFloats(rows * columns);

    GemmData data = {.a = a_.data(), .b = b, .b_scaling = &scaling_};
    Epilogue& epilogue = data.epilogue;
    epilogue.y = RowsOf<uint32_t>{y.data(), stride};
    epilogue.dtype = kernel_.format.quantized() && Flip() ? kFloat : kernel_.format.accumulators;
    if (kernel_.format.quantized())
      epilogue.dequantization = MakeDequantization(!kWinograd && Flip());
    if (epilogue.dtype == kFloat) {
      if (Flip()) epilogue.bias = bias.data();
      if (Flip()) epilogue.addend = ConstRows{addend.data(), columns};
      if (Flip()) epilogue.activation = {ActivationKind::kClamp, -20, 1000};
      if (Flip()) epilogue.after = {gate.data(), columns};
      epilogue.gate = true;
    }

    Driver driver;
    ThreadPool pool(Flip() ? kThreads : 1);
    const size_t scratch_bytes = driver.Prepare(problem, pool.size());
    Buffer scratch(scratch_bytes, std::byte{0xFF});
    const StepData step = {nullptr, nullptr, scratch.data(), pool, scratch_bytes};
    if constexpr (kWinograd) {
      ASSERT_TRUE(driver.Run(data, step));
    } else {
      driver.Run(data, step);
    }

    std::vector<int64_t> indices(sizes_.depth);
    for (int64_t batch = 0; batch < sizes_.batches; ++batch) {
      for (int64_t own_row = 0; own_row < sizes_.rows; ++own_row) {
        const int64_t row = problem.OutputRows(batch, {own_row, own_row}).begin;
        ASSERT_EQ(y[row * stride + columns], kUntouched);
        for (int64_t k = 0; k < sizes_.depth; ++k) indices[k] = index_of(batch, own_row, k);
        for (int64_t own_column = 0; own_column < sizes_.columns; ++own_column) {
          const int64_t column = problem.OutputColumns(batch, {own_column, own_column}).begin;
          const Sum sum = PlainSum(indices, batch, own_column);
          const uint32_t bits = y[row * stride + column];
          if (epilogue.dtype == kInt32) {
            ASSERT_EQ(static_cast<int32_t>(bits), sum.value) << "at " << row << ", " << column;
            continue;
          }
          double expected = sum.value + (epilogue.bias != nullptr ? bias[column] : 0) +
                            (epilogue.addend ? addend[row * columns + column] : 0);
          if (epilogue.activation.kind == ActivationKind::kClamp)
            expected = std::clamp(expected, -20.0, 1000.0);
          if (epilogue.after) expected *= gate[row * columns + column];
          ASSERT_NEAR(std::bit_cast<float>(bits), expected,
                      tolerance * (sum.magnitude + std::abs(expected) + 8))
              << "at " << row << ", " << column;
        }
      }
    }
  }

  const MicroKernel& kernel_;
  Sizes sizes_;
  std::mt19937& random_;
  DataType activations_;
  DataType weight_type_;
  std::array<int64_t, 3> weight_dims_;
  Buffer a_{0};
  Buffer weights_{0};
  Buffer encoded_{0};
  uint8_t x_zero_ = 0;
  std::vector<int8_t> w_zero_;
  std::vector<int32_t> column_sums_;
  BlockScaling scaling_;
  std::vector<float> block_scales_;
  std::vector<uint8_t> block_zeros_;
};

// A square filter over two images, padded by one.
Window WindowOver(int64_t height, int64_t width, int64_t channels, int64_t size, int64_t stride) {
  const auto axis = [&](int64_t inputs, int64_t input_stride) {
    return WindowAxis{size, stride, 1, 1, inputs, (inputs + 2 - size) / stride + 1, input_stride};
  };
  return {{WindowAxis{.inputs = 1, .outputs = 1}, axis(height, width * channels),
           axis(width, channels)},
          2,
          height * width * channels,
          channels};
}

class MicroKernelRow : public testing::TestWithParam<const MicroKernel*> {
 protected:
  // So that small products have several blocks along every axis, and threads.
  static MicroKernel WithSmallBlocks(MicroKernel kernel) {
    kernel.blocking.block_rows = 14;
    kernel.blocking.block_depth =
        kernel.rounds() || IsCodePanels(kernel.format.weights) ? kBlockDepth : 32;
    kernel.format.cost = 1e6;
    return kernel;
  }

  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
};

TEST_P(MicroKernelRow, MultipliesRaggedMatrices) {
  const MicroKernel& kernel = *GetParam();
  std::vector<Sizes> all = {
      {1, 1, 531, 203}, {1, 1, 7, 128}, {1, 2, 1, 1}, {1, 61, 150, 17}, {1, 9, 33, 290}};
  if (!kernel.format.quantized()) all.insert(all.end(), {{3, 7, 35, 19}, {1, 3, 0, 21}});
  // Each size of tile, and each remainder of the depth.
  for (int64_t rows = 1; rows <= 7; ++rows) {
    for (int64_t columns = 4; columns <= 68; columns += 4)
      all.push_back({1, rows, 1 + (rows + columns / 4) % 19, columns - rows % 2 * (columns % 3)});
  }
  for (const Sizes& sizes : all) {
    SCOPED_TRACE(Text("{} x {} x {} x {}", sizes.batches, sizes.rows, sizes.depth, sizes.columns));
    ASSERT_NO_FATAL_FAILURE(Trial(kernel, sizes, random_).Multiply());
    ASSERT_NO_FATAL_FAILURE(Trial(WithSmallBlocks(kernel), sizes, random_).Multiply());
  }
}

TEST_P(MicroKernelRow, ConvolvesGroups) {
  for (const int64_t stride : {1, 2}) {
    const Window window = WindowOver(5, 7, 2 * 5, 3, stride);
    Trial(WithSmallBlocks(*GetParam()), {2, window.output_pixels(), 9 * 5, 19}, random_)
        .Convolve<Gemm>(window, 2e-6);
  }
}

class WinogradRow : public MicroKernelRow {};

TEST_P(WinogradRow, ConvolvesRaggedTiles) {
  const WinogradKernels& transforms = *GetParam()->winograd;
  const int64_t outputs = 67;
  const Window deep = WindowOver(5, 6, kWinogradChunk + transforms.input_unit, 3, 1);
  Trial(*GetParam(), {1, deep.output_pixels(), 9 * deep.channels, outputs}, random_)
      .Convolve<Winograd>(deep, 1e-5);
  const int64_t inputs = RoundUp(kFewestWinogradChannels + 1, transforms.input_unit);
  const Window groups = WindowOver(3, 9, 2 * inputs, 3, 1);
  Trial(*GetParam(), {2, groups.output_pixels(), 9 * inputs, 5}, random_)
      .Convolve<Winograd>(groups, 1e-5);
  Window dilated = WindowOver(9, 13, inputs, 3, 1);
  for (const int axis : {1, 2}) dilated.axes[axis].pad = dilated.axes[axis].dilation = 3;
  dilated.axes[1].pad = 2;
  Trial(*GetParam(), {1, dilated.output_pixels(), 9 * inputs, 21}, random_)
      .Convolve<Winograd>(dilated, 1e-5);
}

std::vector<const MicroKernel*> AllowedRows(bool with_winograd) {
  std::vector<const MicroKernel*> rows;
  for (const MicroKernel* kernel : MicroKernels()) {
    if (CpuAllows(kernel->features) && (!with_winograd || kernel->winograd != nullptr))
      rows.push_back(kernel);
  }
  return rows;
}

std::string RowName(const testing::TestParamInfo<const MicroKernel*>& row) {
  std::string name = Text("{} {}", row.param->name, row.index);
  std::ranges::replace(name, ' ', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Gemm, MicroKernelRow, testing::ValuesIn(AllowedRows(false)), RowName);
INSTANTIATE_TEST_SUITE_P(Gemm, WinogradRow, testing::ValuesIn(AllowedRows(true)), RowName);

// Otherwise a CPU would take the row of a narrower target, or find none.
TEST(MicroKernels, OfEachFormatIncludeOneThatNeedsOnlyItsTarget) {
  for (const MicroKernel* kernel : MicroKernels()) {
    EXPECT_TRUE(std::ranges::any_of(MicroKernels(), [&](const MicroKernel* other) {
      return other->format.activations == kernel->format.activations &&
             other->format.weights == kernel->format.weights && other->fewest_rows == 0 &&
             other->format.byte_block == kernel->format.byte_block &&
             std::has_single_bit(static_cast<uint32_t>(other->features)) &&
             Includes(kernel->features, other->features);
    })) << kernel->name;
  }
}

TEST(MicroKernels, AreChosenByFormatRowsAndFeatures) {
  for (const MicroKernel* row : MicroKernels()) {
    const MicroKernel& chosen = SelectMicroKernel(row->format.activations, row->format.weights, 1);
    EXPECT_EQ(chosen.format.weights, row->format.weights);
    EXPECT_LE(chosen.fewest_rows, 1);
    EXPECT_TRUE(CpuAllows(chosen.features));
    EXPECT_TRUE(Includes(chosen.features, FeatureOf(ActiveSimdTarget())));
  }
  EXPECT_THROW(SelectMicroKernel(kUint8, Encoding::kBfloat16Panels), Error);
}

// The weights are 0, and the memory after them is not.
TEST(MicroKernels, ReadNothingPastThePanelWhateverTheOverflowHintsSay) {
  constexpr int64_t kLines = kHintWindow + kInt8LineMultiple;
  constexpr int64_t kRows = 8;
  Buffer ones(2 * kLines * kInt8LineBytes, std::byte{1});
  Buffer panel = ones;
  std::fill_n(panel.data(), kLines * kInt8LineBytes, std::byte{0});
  std::array<std::byte, kLines> hints = {};
  const std::vector<int32_t> zeros(kRows * kPanelWidth);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (const MicroKernel* kernel : AllowedRows(false)) {
    for (int trial = 0; kernel->format.weights == Encoding::kInt8Panels && trial < 200; ++trial) {
      for (std::byte& hint : hints) hint = static_cast<std::byte>(random());
      std::vector<int32_t> sums(zeros.size(), -1);
      kernel->multiply({.a = {ones.data(), 0},
                        .b = {panel.data(), 0},
                        .b_trailer = {hints.data(), 0},
                        .c = RowsOf<int32_t>{sums.data(), kPanelWidth},
                        .rows = kRows,
                        .depth = kLines * kInt8LineDepth,
                        .columns = kPanelWidth,
                        .fused = {.bias = BytesOf(zeros.data())}});
      ASSERT_EQ(sums, zeros) << kernel->name;
    }
  }
}

}  // namespace
}  // namespace rt2
