// Finds each GELU, in either form, that no product has taken into its epilogue.
#include <cmath>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/rewrites/activations.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"
#include "runtime_rt2/contracts/scalar_ops.h"

namespace ge {
namespace {

using rt2::ActivationKind;

constexpr int kMaxArgumentOps = 5;  // As in (x + x * x * x * a) * b.

struct Gelu {
  std::vector<const Node*> nodes;  // The result comes last.
  Value* x;
  const char* op;
};

// A step from a polynomial of some x towards x, or null.
Value* VariableOperand(const Value& value) {
  const Node& node = value.producer();
  if (!node.Is("Mul") && !node.Is("RealDiv") && !node.Is("Add")) return nullptr;
  return node.input(ScalarOf(node.input(0)) ? 1 : 0);
}

bool HasUsualConstants(const rt2::Activation& gelu) {
  // Two constants and their product have each been rounded to float32.
  const auto near = [](double x, double usual) { return std::abs(x - usual) <= 2e-7 * usual; };
  return near(gelu.alpha, rt2::kGeluTanhLinear) && near(gelu.beta, rt2::kGeluTanhCubic);
}

bool LooksLikeGelu(const Node& curve) {
  const Node* sum = AnyReader(curve.output(), "Add");
  return sum != nullptr && ScalarOf(OtherInput(*sum, curve.output())) == 1;
}

Matched<Gelu> MatchGelu(const Node& curve) {
  Value* x = VariableOperand(*curve.input(0));
  if (x == nullptr || x->dtype() != DataType::kFloat) return kNoCandidate;
  for (int ops = 1; x != nullptr && ops <= kMaxArgumentOps; ++ops, x = VariableOperand(*x)) {
    const Matched<ActivationMatch> match = MatchActivationThrough(*x, curve);
    if (match.decline()) return match.decline();
    if (!match) continue;
    if (match->activation.kind == ActivationKind::kGelu) return Gelu{match->nodes, x, "FusedGelu"};
    if (match->activation.kind != ActivationKind::kGeluTanh) return kNoCandidate;
    if (HasUsualConstants(match->activation)) return Gelu{match->nodes, x, "FusedGeluTanh"};
    return Decline{&curve, "its argument is not sqrt(2 / pi) * (x + 0.044715 * x^3)"};
  }
  if (!LooksLikeGelu(curve)) return kNoCandidate;
  return Decline{&curve, "it is part of a formula that is not GELU, or has other constants"};
}

void ApplyGelu(CoreBuilder& builder, const Gelu& match) {
  Value& result = *match.nodes.back()->output();
  builder.graph().ReplaceUses(
      result, *AddFused(builder, {match.op, {match.x}}, result.dims(), match.nodes));
}

}  // namespace

void FuseGelu(RewriteRun& run) { run.ForEach({"Erf", "Tanh"}, MatchGelu, ApplyGelu); }

}  // namespace ge
