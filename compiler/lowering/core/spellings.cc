#include "compiler/lowering/core/spellings.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <utility>

#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/matching.h"

namespace ge {
namespace {

constexpr int kSignBit = 128;

bool HoldsBytes(const Value& value) {
  return value.dtype() == DataType::kUint8 || value.dtype() == DataType::kInt8;
}

bool IsPositiveScale(std::optional<double> scale) {
  return scale && *scale > 0 && std::isnormal(static_cast<float>(*scale));
}

Value* FlipSign(Builder& builder, Value* bytes) {
  return builder.Op("BitwiseXor", {bytes, builder.IntScalar(DataType::kUint8, kSignBit)});
}

// These two give the operand of FlipSign and of AsType, or null if `bytes` is not their result.
Value* Unflipped(const Value* bytes) {
  const Node* flip = MadeBy(bytes, "BitwiseXor");
  const Tensor* mask = flip != nullptr ? flip->input(1)->constant() : nullptr;
  const bool flips = mask != nullptr && mask->dtype() == DataType::kUint8 &&
                     mask->shape().empty() && mask->ToInts()[0] == kSignBit;
  return flips ? flip->input(0) : nullptr;
}

Value* UnsignedSource(const Value* bytes) {
  const Node* cast = MadeBy(bytes, "Cast");
  if (cast == nullptr || bytes->dtype() != DataType::kInt8) return nullptr;
  return Unflipped(cast->input(0));
}

// Moves `value` back to the first operand of its producer, if that has the same dims.
const Node* StepBack(Value*& value, std::string_view type, Dequantized& match) {
  const Node* node = MadeBy(value, type);
  if (node == nullptr || node->input(0)->dims() != value->dims()) return nullptr;
  value = node->input(0);
  match.exclusive = match.exclusive && value->uses().size() == 1;
  return node;
}

std::optional<Dequantized> MatchUnmoved(Value* value) {
  Dequantized match = {.exclusive = value->uses().size() == 1};
  if (value->dtype() != DataType::kFloat) return {};
  if (const Node* scaling = StepBack(value, "Mul", match)) match.scale = scaling->input(1);
  if (const Node* centring = StepBack(value, "Sub", match)) match.zero = centring->input(1);
  if (StepBack(value, "Cast", match) == nullptr || !HoldsBytes(*value)) return {};
  match.bytes = value;
  return match;
}

// Follows the nodes of a quantiser, each of which is the only reader of the one before it.
class QuantizerWalk {
 public:
  explicit QuantizerWalk(const Node* first) : next_(first) {}

  const std::vector<const Node*>& nodes() const { return nodes_; }

  bool Take(std::string_view type) {
    if (next_ == nullptr || next_->type() != type ||
        next_->input(0)->dims() != next_->output()->dims())
      return false;
    const auto& uses = next_->output()->uses();
    nodes_.push_back(next_);
    next_ = uses.size() == 1 && uses[0].port == 0 ? uses[0].node : nullptr;
    return true;
  }

  // The second operand. If no such node is next, `otherwise`.
  std::optional<double> TakeNumber(std::string_view type, std::optional<double> otherwise = {}) {
    return Take(type) ? ScalarOf(nodes_.back()->input(1)) : otherwise;
  }

 private:
  const Node* next_;
  std::vector<const Node*> nodes_;
};

}  // namespace

bool DequantizesWeights(const Node& node) {
  if (node.output_count() != 1 || node.output()->rank() < 2 || node.input(0) == nullptr)
    return false;
  const Value& input = *node.input(0);
  const std::string& type = node.type();
  if (type == "Cast" && HoldsBytes(input)) return node.output()->dtype() == DataType::kFloat;
  // A constant this small has its nodes only if they began with that Cast.
  return input.constant() == nullptr &&
         (type == "Sub" || type == "Mul" || type == "Cast" || type == "Transpose");
}

int UnsignedShift(DataType dtype) { return dtype == DataType::kInt8 ? kSignBit : 0; }

std::optional<int> AsByte(std::optional<double> number, DataType dtype) {
  if (!number) return {};
  const double shifted = *number + UnsignedShift(dtype);
  if (shifted != std::clamp<double>(std::round(shifted), 0, UINT8_MAX)) return {};
  return static_cast<int>(shifted);
}

Value* AsUnsigned(Builder& builder, Value* bytes) {
  if (bytes->dtype() == DataType::kUint8) return bytes;
  Value* source = UnsignedSource(bytes);
  return source != nullptr ? source : FlipSign(builder, builder.Cast(bytes, DataType::kUint8));
}

void CancelShifts(Graph& graph) {
  for (const Node* node : graph.Nodes()) {
    if (node->type() != "BitwiseXor") continue;
    const Node* cast = MadeBy(Unflipped(node->output()), "Cast");
    Value* source = cast != nullptr ? UnsignedSource(cast->input(0)) : nullptr;
    if (source != nullptr) graph.ReplaceUses(*node->output(), *source);
  }
}

Value* AsType(Builder& builder, Value* unsigned_bytes, DataType dtype) {
  if (dtype == DataType::kUint8) return unsigned_bytes;
  return builder.Cast(FlipSign(builder, unsigned_bytes), dtype);
}

std::optional<Dequantized> MatchDequantized(Builder& builder, Value* value) {
  const Node& move = value->producer();
  const bool transposes = move.type() == "Transpose";
  if (!transposes && move.type() != "Reshape") return MatchUnmoved(value);
  std::optional<Dequantized> match = MatchUnmoved(move.input(0));
  if (!match) return {};
  for (Value** parameter : {&match->zero, &match->scale}) {
    if (*parameter == nullptr || (*parameter)->rank() == 0) continue;
    if (!transposes) return {};
    Dims dims = (*parameter)->dims();
    dims.insert(dims.begin(), value->rank() - dims.size(), 1);
    *parameter = builder.Op("Transpose", {builder.Reshape(*parameter, dims), move.input(1)});
  }
  const auto moved = [&](Value* bytes) {
    return transposes ? builder.Op("Transpose", {bytes, move.input(1)})
                      : builder.Reshape(bytes, value->dims());
  };
  Value* bytes = match->bytes;
  match->bytes = IsConstant(*bytes)
                     ? moved(bytes)
                     : AsType(builder, moved(AsUnsigned(builder, bytes)), bytes->dtype());
  match->exclusive = false;
  return match;
}

std::optional<FixedDequantized> MatchFixedDequantized(Builder& builder, Value* value) {
  const std::optional<Dequantized> match = MatchDequantized(builder, value);
  if (!match) return {};
  const std::optional<int> zero =
      AsByte(match->zero != nullptr ? ScalarOf(match->zero) : 0, match->bytes->dtype());
  const std::optional<double> scale = match->scale != nullptr ? ScalarOf(match->scale) : 1;
  if (!zero || !IsPositiveScale(scale)) return {};
  return FixedDequantized{match->bytes, *zero, static_cast<float>(*scale), match->exclusive};
}

// Rounding keeps the order of numbers, so it turns bounds into bounds.
void Quantizer::Clamp(float low, float high) {
  const auto rounded = [before = rounding, this](float bound) {
    return static_cast<int32_t>(
        std::clamp<float>(std::nearbyint(bound / scale) + before.zero, before.least, before.most));
  };
  rounding.least = rounded(low);
  rounding.most = rounded(high);
}

Value* Quantizer::Apply(Builder& builder, Value* other) const {
  const auto then = [&](const char* type, std::optional<double> number, Attrs attrs = {}) {
    NodeSpec spec = {
        .type = type, .inputs = {other}, .attrs = std::move(attrs), .name = nodes.back()->name()};
    if (number) spec.inputs.push_back(builder.Scalar(DataType::kFloat, *number));
    other = builder.Add(std::move(spec))[0];
  };
  then("RealDiv", scale);
  then("Round", {});
  then("Add", rounding.zero);
  then("Maximum", rounding.least);
  then("Minimum", rounding.most);
  then("Cast", {}, {{"dst_type", DataType::kUint8}});
  return other;
}

std::optional<Quantizer> MatchQuantizer(const Node* first) {
  QuantizerWalk walk(first);
  const std::optional<double> scale = walk.TakeNumber("RealDiv", 1);
  if (!IsPositiveScale(scale) || !walk.Take("Round")) return {};
  const std::optional<double> zero = walk.TakeNumber("Add", 0);
  walk.Take("Round");
  const std::optional<double> least = walk.TakeNumber("Maximum");
  const std::optional<double> most = walk.TakeNumber("Minimum");
  if (!walk.Take("Cast") || first->input(0)->dtype() != DataType::kFloat) return {};
  Value* result = walk.nodes().back()->output();
  const auto byte = [&](std::optional<double> number) { return AsByte(number, result->dtype()); };
  if (!HoldsBytes(*result) || !byte(zero) || !byte(least) || !byte(most) || *least > *most)
    return {};
  return Quantizer{first->input(0),
                   static_cast<float>(*scale),
                   {*byte(zero), *byte(least), *byte(most)},
                   result,
                   walk.nodes()};
}

}  // namespace ge
