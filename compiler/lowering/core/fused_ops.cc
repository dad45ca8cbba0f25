#include "compiler/lowering/core/fused_ops.h"

#include <unordered_set>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

// The nodes that were fused have already been checked, and have given the dims.
void InferFused(Inference& op) {
  Dims dims = op.attr<Dims>("dims");
  op.SetOutput(0, DataType::kFloat, dims);
  if (!dims.empty()) dims.back() = 1;
  if (op.node().output_count() > 1) op.SetOutput(1, DataType::kFloat, dims);
}

OpDef FusedOp(std::string name, std::string doc, std::vector<PortDef> inputs,
              std::vector<AttrDef> attrs) {
  attrs.emplace_back("dims", AttrType::kExprs);
  return {.name = std::move(name),
          .doc = std::move(doc),
          .inputs = std::move(inputs),
          .attrs = std::move(attrs),
          .internal = true,
          .infer = InferFused};
}

std::vector<OpDef> FusedOps() {
  const std::vector<double> none = {0, 0, 0};
  const OpDef conv = FusedOp(
      "FusedConv", "Conv with an epilogue, after a gate or a 1x1 expansion.",
      {"x", "filter", "bias?", "addend?", "after?", "expansion?", "expansion_bias?", "input_gate?"},
      {{std::string(kActivation), none},
       {std::string(kExpansionActivation), none},
       {"gate", false},
       {"group", AttrType::kInt},
       {"strides", AttrType::kInts},
       {"dilations", AttrType::kInts},
       {"pads", AttrType::kInts},
       {"auto_pad", AttrType::kString}});
  OpDef conv_with_means = conv;
  conv_with_means.name = "FusedConvWithMeans";
  conv_with_means.doc = "A depthwise FusedConv, and the mean along the last axis of its result.";
  conv_with_means.outputs = {"y", "row_means"};
  return {
      FusedOp("FusedMatMul", "BatchMatMulV2 with an epilogue.",
              {"x", "weights", "bias?", "addend?", "after?"},
              {{std::string(kActivation), none}, {"gate", false}}),
      conv,
      conv_with_means,
      FusedOp("FusedAttention", "Attention over [batch, heads, tokens, size].",
              {"q", "k", "v", "bias?", "keep?"},
              {{"scale", AttrType::kFloat},
               {"fill", AttrType::kFloat},
               {"guard_nan", AttrType::kBool}}),
      FusedOp("FusedGroupNorm", "A norm of groups of channels, and an activation.",
              {"x", "scale", "shift?"},
              {{"groups", AttrType::kInt},
               {"epsilon", AttrType::kFloat},
               {std::string(kActivation), none}}),
      FusedOp("FusedGelu", "Gelu as one element-wise instruction.", {"x"}, {}),
      FusedOp("FusedGeluTanh", "GeluTanh as one element-wise instruction.", {"x"}, {}),
      FusedOp("FusedRotary", "The rotary embedding that pairs the two halves of a row.",
              {"x", "cos", "sin"}, {}),
  };
}

const BuiltinOps kOps(FusedOps);

}  // namespace

void SetActivation(Attrs& attrs, std::string_view key, const rt2::Activation& activation) {
  attrs[std::string(key)] =
      std::vector<double>{static_cast<double>(activation.kind), activation.alpha, activation.beta};
}

rt2::Activation ActivationOf(const Node& node, std::string_view key) {
  if (node.FindAttr(key) == nullptr) return {};
  const auto& numbers = node.attr<std::vector<double>>(key);
  return {static_cast<rt2::ActivationKind>(numbers[0]), static_cast<float>(numbers[1]),
          static_cast<float>(numbers[2])};
}

bool IsFused(const Node& node) { return node.def().internal && node.FindAttr("dims") != nullptr; }

bool IsConv(const Node& product) { return product.type().ends_with("Conv"); }

bool IsFloatConv(const Node& node) {
  return (node.Is("Conv") || node.Is("FusedConv") || node.Is("FusedConvWithMeans")) &&
         node.output()->dtype() == DataType::kFloat;
}

bool HasOperands(const Node& product) {
  return product.input(kAddend) != nullptr || product.input(kAfter) != nullptr;
}

bool IsDepthwise(const Node& conv) {
  const Dims& filter = conv.input(kWeights)->dims();
  const int64_t groups = conv.attr<int64_t>("group");
  return groups > 1 && filter[0] == groups && filter[1] == 1 && filter.size() <= 4;
}

Attrs WindowAttrsOf(const Node& conv) {
  Attrs attrs;
  for (const char* key : {"group", "strides", "dilations", "pads", "auto_pad"})
    attrs[key] = *conv.FindAttr(key);
  return attrs;
}

NodeSpec AsFused(const Node& product) {
  if (IsFused(product)) return WithInputs(product);
  return {.type = IsConv(product) ? "FusedConv" : "FusedMatMul",
          .inputs = {product.inputs().begin(), product.inputs().end()},
          .attrs = IsConv(product) ? WindowAttrsOf(product) : Attrs(),
          .name = product.name()};
}

Value* AddFused(CoreBuilder& builder, NodeSpec spec, const Dims& dims,
                const std::vector<const Node*>& sources) {
  std::vector<std::string> names;
  std::unordered_set<std::string> seen;
  for (const Node* source : sources) {
    for (const std::string& name : SourceNames(*source)) {
      if (seen.insert(name).second) names.push_back(name);
    }
  }
  spec.name = names.front();
  spec.attrs[std::string(kFusedNodes)] = std::move(names);
  spec.attrs["dims"] = dims;
  return builder.Add(std::move(spec))[0];
}

}  // namespace ge
