// Lowers the readers of block-quantised weights, and packs those weights.
#include "compiler/lowering/core/block_weights.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "compiler/lowering/steps/dense_steps.h"
#include "compiler/ops/composite/block_quantization.h"
#include "runtime_rt2/base/half.h"
#include "runtime_rt2/base/text.h"
#include "runtime_rt2/encodings/code_panels.h"
#include "runtime_rt2/encodings/panels.h"

namespace ge {
namespace {

using rt2::kPanelWidth;

// How the source's codes become those of the file.
struct Recoding {
  int source_bits;
  int bits;
  int shift;  // It is added to each code and zero point.

  // `to` has room for all codes of the bytes.
  void Unpack(std::span<const std::byte> bytes, uint8_t* to) const {
    if (source_bits == 2) return Unpack<2>(bytes, to);
    source_bits == 4 ? Unpack<4>(bytes, to) : Unpack<8>(bytes, to);
  }

  template <int kBits>
  void Unpack(std::span<const std::byte> bytes, uint8_t* to) const {
    const int added = shift;
    for (const std::byte byte : bytes) {
      for (int bit = 0; bit < 8; bit += kBits)
        *to++ = (static_cast<uint8_t>(byte >> bit) & ((1U << kBits) - 1)) + added;
    }
  }
};

Recoding RecodingOf(const Node& weights) {
  const int bits = StoredBits(weights);
  return {static_cast<int>(weights.attr<int64_t>("bits")), bits, CodeShift(weights, bits)};
}

std::span<const std::byte> RowOf(const Tensor& matrix, int64_t row) {
  const size_t size = matrix.byte_size() / matrix.shape()[0];
  return matrix.bytes().subspan(row * size, size);
}

// To a type that StoredFloats gave.
Tensor Narrowed(const Tensor& numbers, DataType dtype) {
  if (numbers.dtype() == dtype) return numbers;
  const auto narrow = dtype == DataType::kFloat16 ? rt2::FloatToFloat16 : rt2::FloatToBfloat16;
  const Tensor aligned = numbers.Aligned();
  const auto* floats = reinterpret_cast<const float*>(aligned.bytes().data());
  std::vector<std::byte> bytes(numbers.count() * sizeof(uint16_t));
  std::transform(floats, floats + numbers.count(), reinterpret_cast<uint16_t*>(bytes.data()),
                 narrow);
  return {dtype, numbers.shape(), std::move(bytes)};
}

class BlockOperands {
 public:
  explicit BlockOperands(const Node& weights)
      : node_(weights),
        recoding_(RecodingOf(weights)),
        columns_(*weights.output()->dims()[0].constant()),
        depth_(weights.attr<int64_t>("depth")),
        blocks_(*weights.input(kBlockScales)->dims()[1].constant()) {}

  flatbuffers::Offset<fb::BlockCoding> Coding(flatbuffers::FlatBufferBuilder& tables) const {
    const auto& numbers = node_.attr<std::vector<double>>("levels");
    const std::vector<float> levels(numbers.begin(), numbers.end());
    return fb::CreateBlockCodingDirect(tables,
                                       static_cast<int32_t>(node_.attr<int64_t>("block_size")),
                                       levels.empty() ? nullptr : &levels);
  }

  View Codes(OpLowering& op) const {
    const rt2::Encoding encoding = rt2::CodePanelsOf(recoding_.bits);
    const auto pack = [*this, encoding](std::span<const Tensor> sources, std::span<std::byte> to) {
      const Ints order = sources[1].byte_size() > 0 ? sources[1].ToInts() : Ints();
      const int64_t stride = sources[0].shape()[1] * 8 / recoding_.source_bits;
      const int64_t panel_bytes = rt2::PanelBytes(encoding, DataType::kUint8, depth_);
      std::vector<uint8_t> panel(kPanelWidth * stride);
      std::vector<uint8_t> unordered(stride);
      for (int64_t first = 0; first < columns_; first += kPanelWidth) {
        const int64_t count = std::min(kPanelWidth, columns_ - first);
        for (int64_t column = 0; column < count; ++column) {
          uint8_t* codes = &panel[column * stride];
          recoding_.Unpack(RowOf(sources[0], first + column),
                           order.empty() ? codes : unordered.data());
          for (const int64_t index : order) *codes++ = unordered.at(index);
        }
        rt2::CodecOf(encoding).pack(
            {std::as_bytes(std::span(panel)).data(), DataType::kUint8, 0, 1, stride},
            {1, depth_, count}, &to[first / kPanelWidth * panel_bytes]);
      }
    };
    return op.Weight({.sources = {node_.input(kBlockCodes), node_.input(kBlockOrder)},
                      .layout = Layout(),
                      .dtype = DataType::kUint8,
                      .shape = {depth_, columns_},
                      .pack = pack,
                      .encoding = encoding});
  }

  View Scales(OpLowering& op) const { return Numbers(op, *node_.input(kBlockScales)); }

  View Zeros(OpLowering& op) const {
    if (const Value* zeros = node_.input(kBlockZeros)) return Numbers(op, *zeros);
    const int64_t zero = node_.attr<int64_t>("zero") + recoding_.shift;
    if (zero == 1 << (recoding_.bits - 1) || !node_.attr<std::vector<double>>("levels").empty())
      return {};
    const auto fill = [zero](std::span<const Tensor> /*sources*/, std::span<std::byte> to) {
      std::ranges::fill(to, static_cast<std::byte>(zero));
    };
    return op.Weight({{}, rt2::Text("all {}", zero), DataType::kUint8, NumbersShape(), fill});
  }

 private:
  std::string Layout() const {
    return rt2::Text("blocks {} {}", recoding_.source_bits, recoding_.shift);
  }
  Ints NumbersShape() const { return {rt2::PanelCount(columns_), blocks_, kPanelWidth}; }

  // Of floats for each block, or of zero points that are packed like the codes.
  View Numbers(OpLowering& op, const Value& numbers) const {
    const bool floats = IsFloat(numbers.dtype());
    const DataType stored = floats ? StoredFloats(numbers) : DataType::kUint8;
    const auto pack = [*this, floats, stored](std::span<const Tensor> sources,
                                              std::span<std::byte> to) {
      const auto size = static_cast<int64_t>(SizeOf(stored));
      const Tensor source = floats ? Narrowed(sources[0], stored) : sources[0];
      std::vector<uint8_t> unpacked(source.shape()[1] * 8 / recoding_.source_bits);
      for (int64_t column = 0; column < columns_; ++column) {
        const std::span<const std::byte> row = RowOf(source, column);
        if (!floats) recoding_.Unpack(row, unpacked.data());
        const std::byte* from = floats ? row.data() : std::as_bytes(std::span(unpacked)).data();
        const int64_t first = rt2::StoredIndex({}, {1, blocks_, columns_}, 0, 0, column);
        rt2::CopyTile(rt2::Tile::Reading(from, 0, size), {&to[first * size], 0, kPanelWidth * size},
                      1, blocks_, size);
      }
    };
    return op.Weight({{&numbers}, floats ? "blocks" : Layout(), stored, NumbersShape(), pack});
  }

  const Node& node_;
  Recoding recoding_;
  int64_t columns_;
  int64_t depth_;
  int64_t blocks_;
};

void LowerBlockMatMul(OpLowering& op) {
  using Step = contract::BlockMatMul;
  const BlockOperands weights(op.node().input(kWeights)->producer());
  const auto rows = [&](const View& view) {
    return view.present() ? op.Reshaped(view, RowDims(view.dims)) : view;
  };
  const View x = rows(op.Input(kX));
  const auto coding = weights.Coding(op.tables());
  const auto epilogue = EpilogueTable(op);
  op.AddStep(fb::CreateBlockMatMul(op.tables(), coding, epilogue,
                                   op.node().attr<bool>("byte_activations")),
             {{Step::kX, x},
              {Step::kW, weights.Codes(op)},
              {Step::kScales, weights.Scales(op)},
              {Step::kZeros, weights.Zeros(op)},
              {Step::kBias, OptionalInput(op, kBias)},
              {Step::kAddend, rows(OptionalInput(op, kAddend, {}, IsRows))},
              {Step::kAfter, rows(OptionalInput(op, kAfter, {}, IsRows))},
              {Step::kY, rows(op.Output(0, {}, IsRows))}});
}

void LowerBlockLookup(OpLowering& op) {
  using Step = contract::BlockLookup;
  const BlockOperands weights(op.node().input(0)->producer());
  op.AddStep(fb::CreateBlockLookup(op.tables(), weights.Coding(op.tables())),
             {{Step::kW, weights.Codes(op)},
              {Step::kScales, weights.Scales(op)},
              {Step::kZeros, weights.Zeros(op)},
              {Step::kIndices, op.Input(1)},
              {Step::kY, op.Output(0, {}, AnyView)}});
}

const OpLowerings kLowerings({{"BlockMatMul", LowerBlockMatMul},
                              {"BlockLookup", LowerBlockLookup}});

}  // namespace
}  // namespace ge
