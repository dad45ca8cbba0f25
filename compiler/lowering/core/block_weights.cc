#include "compiler/lowering/core/block_weights.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "compiler/ir/text_form.h"
#include "compiler/lowering/core/axes.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/ops/composite/block_quantization.h"
#include "runtime_rt2/base/half.h"

namespace ge {
namespace {

static_assert(kMostFoldedCodes == kSmallConstant);

// Bounds the walk through a recipe, whose nodes may have several readers.
constexpr int kMostNodes = 256;

struct Match {
  const Node* first;  // The DequantizeBlocks of the first channels.
  DataType scale_type;
  std::vector<Value*> inputs;  // Those of the whole, if there is a builder.
  size_t channel_axis = 0;
  bool exact = true;
};

std::string FormOf(const Match& match) {
  const Node& node = *match.first;
  std::string form(Name(match.scale_type));
  for (const auto& [key, attr] : node.attrs()) {
    if (!key.starts_with('_')) form += ' ' + ToText(attr);
  }
  for (const size_t port : {kBlockCodes, kBlockZeros}) {
    if (const Value* input = node.input(port))
      form += rt2::Text(" {}[{}]", Name(input->dtype()), ToString(input->dims()[1]));
  }
  if (const Value* order = node.input(kBlockOrder)) form += ' ' + ConstantKey(*order);
  return form;
}

class Matcher {
 public:
  explicit Matcher(CoreBuilder* builder) : builder_(builder) {}

  std::optional<Match> Of(const Value& matrix) {
    if (matrix.rank() != 2 || ++visited_ > kMostNodes) return {};
    const Node& node = matrix.producer();
    if (node.Is("DequantizeBlocks")) {
      return Match{&node, node.input(kBlockScales)->dtype(), WithInputs(node).inputs};
    }
    if (node.Is("Cast") && matrix.dtype() == DataType::kFloat) return Of(*node.input(0));
    if (node.Is("ConcatD")) return ThroughConcat(node);
    if (node.Is("Mul") || node.Is("RealDiv")) return ThroughScale(node);
    if (!SwapsLastAxes(MadeBy(&matrix, "Transpose"))) return {};
    std::optional<Match> match = Of(*node.input(0));
    if (match) match->channel_axis = 1 - match->channel_axis;
    return match;
  }

 private:
  std::optional<Match> ThroughScale(const Node& node) {
    const Value& result = *node.output();
    Value* factors = node.input(1);
    if (!IsConstant(result) || result.dtype() != DataType::kFloat ||
        node.input(0)->dims() != result.dims())
      return {};
    std::optional<Match> match = Of(*node.input(0));
    if (!match || !RunsAlong(*factors, result.dims(), match->channel_axis)) return {};
    match->scale_type = DataType::kFloat;
    match->exact = false;
    if (builder_ == nullptr) return match;
    Value*& scales = match->inputs[kBlockScales];
    scales = builder_->Op(node.type(), {builder_->Cast(scales, DataType::kFloat),
                                        builder_->Reshape(factors, {Product(factors->dims()), 1})});
    return match;
  }

  std::optional<Match> ThroughConcat(const Node& node) {
    if (!IsConstant(*node.output())) return {};
    const size_t axis = AxisFromStart(node.attr<int64_t>("concat_dim"), 2);
    std::vector<Match> parts;
    for (const Value* input : node.inputs()) {
      std::optional<Match> part = Of(*input);
      if (!part || part->channel_axis != axis) return {};
      if (!parts.empty() && FormOf(*part) != FormOf(parts[0])) return {};
      parts.push_back(*std::move(part));
    }
    Match whole = parts[0];
    for (const Match& part : parts) whole.exact = whole.exact && part.exact;
    for (const size_t port : {kBlockCodes, kBlockScales, kBlockZeros}) {
      if (builder_ == nullptr || whole.first->input(port) == nullptr) continue;
      std::vector<Value*> pieces;
      for (const Match& part : parts) pieces.push_back(part.inputs[port]);
      whole.inputs[port] = builder_->Concat(pieces, 0);
    }
    return whole;
  }

  CoreBuilder* builder_;
  int visited_ = 0;
};

// Whether all elements of a constant, which are of type T, are known to pass the test.
template <class T, class Test>
bool AllPass(const Value& numbers, const Test& test) {
  return std::ranges::all_of(ConstantRecipe(numbers.producer()), [&](const Node* part) {
    const Tensor* tensor = part->output()->constant();
    if (tensor == nullptr)
      return part->Is("Transpose") || part->Is("Reshape") || part->Is("ConcatD");
    if (tensor->dtype() != numbers.dtype()) return true;
    const std::span<const std::byte> bytes = tensor->bytes();
    for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
      T element;
      std::memcpy(&element, &bytes[at], sizeof element);
      if (!test(element)) return false;
    }
    return true;
  });
}

// Whether a constant of bytes is known to hold only numbers that fit so many bits once shifted.
bool Fits(const Value& bytes, int bits, int shift) {
  return AllPass<uint8_t>(
      bytes, [=](uint8_t code) { return static_cast<uint8_t>(code + shift) >> bits == 0; });
}

}  // namespace

std::optional<BlockWeights> BlockWeightsOf(const Value& matrix) {
  const std::optional<Match> match = Matcher(nullptr).Of(matrix);
  if (!match) return std::nullopt;
  return BlockWeights{match->channel_axis, match->exact, FormOf(*match), match->first};
}

// ONNX's integers of 2 and 4 bits lie in bytes by now, so their values must tell.
int StoredBits(const Node& weights) {
  const auto source_bits = static_cast<int>(weights.attr<int64_t>("bits"));
  if (source_bits < 8) return source_bits;
  const Value* zeros = weights.input(kBlockZeros);
  for (const int bits : {2, 4}) {
    const int shift = CodeShift(weights, bits);
    const bool zeros_fit = zeros != nullptr ? IsFloat(zeros->dtype()) || Fits(*zeros, bits, shift)
                                            : weights.attr<int64_t>("zero") < 1 << bits;
    if (zeros_fit && Fits(*weights.input(kBlockCodes), bits, shift)) return bits;
  }
  return source_bits;
}

int CodeShift(const Node& weights, int bits) {
  const bool is_signed =
      weights.attr<int64_t>("bits") == 8 && weights.input(kBlockCodes)->dtype() == DataType::kInt8;
  return is_signed ? 1 << (bits - 1) : 0;
}

// A model that was trained in 16 bits keeps such scales through an export in float32, since its
// quantiser divides the largest weight of a block by a power of two.
DataType StoredFloats(const Value& numbers) {
  if (numbers.dtype() != DataType::kFloat) return numbers.dtype();
  const auto is_bfloat16 = [](float x) {
    return rt2::Bfloat16ToFloat(rt2::FloatToBfloat16(x)) == x;
  };
  const auto is_float16 = [](float x) { return rt2::Float16ToFloat(rt2::FloatToFloat16(x)) == x; };
  if (AllPass<float>(numbers, is_bfloat16)) return DataType::kBfloat16;
  return AllPass<float>(numbers, is_float16) ? DataType::kFloat16 : DataType::kFloat;
}

Value* AsOneDequantization(CoreBuilder& builder, Value* matrix) {
  Match match = Matcher(&builder).Of(*matrix).value();
  NodeSpec spec = CopyOf(*match.first);
  spec.inputs = std::move(match.inputs);
  return builder.Add(std::move(spec))[0];
}

}  // namespace ge
