// A group or instance norm is built as a layer norm of each group's planes. Between convolutions an
// image lies channels last, and would be transposed there and back for that.
#include <optional>
#include <utility>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/rewrites/activations.h"
#include "compiler/lowering/rewrites/layouts.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

// A Mul or an Add of a constant for each channel, or for each group.
struct Affine {
  bool multiplies;
  Value* operand;
};

struct GroupNorm {
  std::vector<const Node*> nodes;  // From the Normalize on.
  Value* x;
  int64_t groups;
  std::vector<Affine> affines;
  rt2::Activation activation;
  Value* result;
};

bool TakeReshapeOrAffine(GroupNorm& match) {
  const Value& result = *match.result;
  if (result.uses().size() != 1) return false;
  const Node& reader = *result.uses()[0].node;
  if (reader.Is("Mul") || reader.Is("Add")) {
    Value* operand = OtherInput(reader, &result);
    const bool has_channels =
        result.dims() == match.x->dims() || result.dims() == match.nodes[0]->output()->dims();
    if (!has_channels || !IsConstant(*operand) || !RunsAlong(*operand, result.dims(), 1))
      return false;
    match.affines.push_back({reader.Is("Mul"), operand});
  } else if (!reader.Is("Reshape") || reader.output()->dims() != match.x->dims()) {
    return false;
  }
  match.nodes.push_back(&reader);
  match.result = reader.output();
  return true;
}

Matched<GroupNorm> MatchGroupNorm(const Node& norm) {
  Value* rows = norm.input(0);
  const Node* reshape = MadeBy(rows, "Reshape");
  Value* x = reshape != nullptr ? reshape->input(0) : rows;
  if (rows->rank() != 3 || x->rank() < 3 || x->dims()[0] != rows->dims()[0] ||
      !norm.attr<bool>("center") || norm.input(1) != nullptr || norm.input(2) != nullptr ||
      x->dtype() != DataType::kFloat || !LiesChannelsLast(*x))
    return kNoCandidate;
  const int64_t groups = rows->dims()[1].constant().value_or(0);
  const int64_t channels = x->dims()[1].constant().value_or(0);
  if (groups == 0 || channels == 0 || channels % groups != 0)
    return Decline{&norm, "its rows {} are no fixed groups of the channels of {}", {rows, x}};
  GroupNorm match = {.nodes = {&norm}, .x = x, .groups = groups, .result = norm.output()};
  while (TakeReshapeOrAffine(match)) continue;
  if (const std::optional<ActivationMatch> activation = MatchActivation(*match.result)) {
    match.activation = activation->activation;
    match.nodes.insert(match.nodes.end(), activation->nodes.begin(), activation->nodes.end());
    match.result = activation->result;
  }
  return match;
}

Value* ForEachChannel(CoreBuilder& builder, Value* operand, Expr channels) {
  const int64_t count = CountOf(operand->dims());
  Value* spread =
      builder.BroadcastTo(builder.Reshape(operand, {count, 1}), {count, FloorDiv(channels, count)});
  return builder.Reshape(spread, {channels});
}

void ApplyGroupNorm(CoreBuilder& builder, const GroupNorm& match) {
  const Dims& dims = match.x->dims();
  Value* scale = ForEachChannel(builder, builder.Scalar(DataType::kFloat, 1), dims[1]);
  Value* shift = nullptr;
  for (const Affine& affine : match.affines) {
    Value* operand = ForEachChannel(builder, affine.operand, dims[1]);
    if (affine.multiplies) scale = builder.Op("Mul", {scale, operand});
    if (shift != nullptr) {
      shift = builder.Op(affine.multiplies ? "Mul" : "Add", {shift, operand});
    } else if (!affine.multiplies) {
      shift = operand;
    }
  }
  NodeSpec spec = {
      .type = "FusedGroupNorm",
      .inputs = {match.x, scale, shift},
      .attrs = {{"groups", match.groups}, {"epsilon", match.nodes[0]->attr<double>("epsilon")}}};
  SetActivation(spec.attrs, kActivation, match.activation);
  Value* y = AddFused(builder, std::move(spec), dims, match.nodes);
  builder.graph().ReplaceUses(*match.result, *builder.Reshape(y, match.result->dims()));
}

}  // namespace

void FuseGroupNorms(RewriteRun& run) { run.ForEach({"Normalize"}, MatchGroupNorm, ApplyGroupNorm); }

}  // namespace ge
