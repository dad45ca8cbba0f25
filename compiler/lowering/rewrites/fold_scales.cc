// Moves the constant scales that follow a product or convolution into its weights, or into the
// scales of quantised ones. A bias that comes before such a scale is taken along.
#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "compiler/lowering/core/coded_weights.h"
#include "compiler/lowering/core/exact_sums.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/quantized_ops.h"
#include "compiler/lowering/rewrites/product_tail.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

using Scale = WeightForms::Scale;

struct Scaling : ProductTail {
  using ProductTail::ProductTail;

  WeightForms::Scaled weights;
  std::vector<std::vector<Value*>> shifts;  // Those that are added before each scale.
};

size_t ScaledPort(const Node& product) {
  return IsQuantized(product) ? size_t{kScales} : size_t{kWeights};
}

// An extreme scale could overflow or flush the weights, though not the result.
bool IsModerate(double factor) { return std::abs(factor) > 1e-12 && std::abs(factor) < 1e12; }

bool IsPowerOfTwo(double factor) { return std::abs(std::scalbn(factor, -std::ilogb(factor))) == 1; }

class ScaleMatcher {
 public:
  ScaleMatcher(const Node& product, const ConstantEvaluator& evaluator)
      : tail_(product), evaluator_(evaluator) {}

  Matched<Scaling> Match() {
    const Node& product = tail_.product();
    if (product.output()->dtype() != DataType::kFloat ||
        !IsConstant(*product.input(ScaledPort(product))))
      return kNoCandidate;
    size_t scaled_nodes = 0;
    std::vector<Value*> shifts;
    while (true) {
      if (tail_.TakeReshape()) continue;
      if (Value* shift = tail_.TakeBias()) {
        shifts.push_back(shift);
      } else if (const Matched<Scale> scale = TakeScale()) {
        tail_.weights.scales.push_back(*scale);
        tail_.shifts.push_back(std::exchange(shifts, {}));
        scaled_nodes = tail_.nodes.size();
      } else if (scaled_nodes == 0) {
        return scale.decline();
      } else {
        tail_.nodes.resize(scaled_nodes);
        return std::move(tail_);
      }
    }
  }

 private:
  Matched<Scale> TakeScale() {
    const Value* result = tail_.result();
    const Node* node = OnlyReader(result, "Mul");
    if (node == nullptr) node = OnlyReader(result, "RealDiv");
    if (node == nullptr) return kNoCandidate;
    const Value* scale = OtherInput(*node, result);
    const bool divides = node->Is("RealDiv");
    if (!IsConstant(*scale) || (divides && node->input(0) != result)) return kNoCandidate;
    if (!tail_.IsChannelConstant(*scale)) {
      return Decline{node,
                     "its scale {} is neither one number nor one for each channel of {}",
                     {scale, result}};
    }
    const Tensor tensor = evaluator_.compute(*scale);
    const std::vector<double> factors = tensor.ToFloats();
    totals_.resize(*tail_.channels().constant(), 1);
    for (size_t i = 0; i < totals_.size(); ++i) {
      const double factor = factors[i % factors.size()];
      totals_[i] *= divides ? 1 / factor : factor;
    }
    if (!std::ranges::all_of(factors, IsModerate) || !std::ranges::all_of(totals_, IsModerate)) {
      return Decline{node,
                     "its scale is not between 1e-12 and 1e12 in size, so the weights could "
                     "overflow or vanish"};
    }
    // A box filter's sum, divided by 9 and rounded down, is not a sum of ninths rounded down.
    if (!std::ranges::all_of(factors, IsPowerOfTwo) && HasExactSums()) {
      return Decline{node,
                     "the weights of {} are small integers, whose sums are exact unless they are "
                     "scaled",
                     {&tail_.product()}};
    }
    if (tensor.count() > 1 && HasScalesAlongDepth()) {
      return Decline{node,
                     "the weights of {} have scales along another axis, so they would have to be "
                     "stored as float32",
                     {&tail_.product()}};
    }
    tail_.nodes.push_back(node);
    tail_.weights.form += (divides ? '/' : '*') + ConstantKey(*scale);
    return Scale{divides, tensor.Reshaped({tensor.count()})};
  }

  bool HasScalesAlongDepth() const {
    const Node& product = tail_.product();
    const Value& weights = *product.input(kWeights);
    const size_t columns = IsConv(product) ? 0 : weights.rank() - 1;
    return HasNarrowSource(weights) &&
           CodingOf(weights, evaluator_).axis.value_or(columns) != columns;
  }

  bool HasExactSums() {
    const Node& product = tail_.product();
    if (!exact_sums_)
      exact_sums_ = !IsQuantized(product) && IsMadeOfSmallIntegers(*product.input(kWeights));
    return *exact_sums_;
  }

  Scaling tail_;
  const ConstantEvaluator& evaluator_;
  std::vector<double> totals_;      // Of the scales so far, for each channel.
  std::optional<bool> exact_sums_;  // Once it matters.
};

Value* ScaledAlong(Builder& builder, Value* x, size_t axis, const Scale& scale) {
  Ints shape(x->rank(), 1);
  shape[axis] = scale.factors.count();
  return builder.Op(scale.divides ? "RealDiv" : "Mul",
                    {x, builder.Const(scale.factors.Reshaped(shape))});
}

NodeSpec ScaledProduct(CoreBuilder& builder, const Scaling& match) {
  const Node& product = match.product();
  NodeSpec spec = AsFused(product);
  spec.inputs.resize(std::max<size_t>(spec.inputs.size(), kBias + 1));
  Value*& weights = spec.inputs[ScaledPort(product)];
  Value*& bias = spec.inputs[kBias];
  for (size_t i = 0; i < match.weights.scales.size(); ++i) {
    const Scale& scale = match.weights.scales[i];
    for (Value* shift : match.shifts[i]) bias = match.Shifted(builder, bias, shift);
    weights = ScaledAlong(builder, weights, IsConv(product) ? 0 : weights->rank() - 1, scale);
    if (bias != nullptr) bias = ScaledAlong(builder, bias, 0, scale);
  }
  return spec;
}

void ApplyScaling(CoreBuilder& builder, const Scaling& match) {
  match.Replace(builder, ScaledProduct(builder, match));
}

// For a product that must read scaled weights though no such scale follows it.
void ApplyAndUndoScaling(CoreBuilder& builder, const Scaling& match) {
  Value* result =
      AddFused(builder, ScaledProduct(builder, match), match.result()->dims(), match.nodes);
  for (const Scale& scale : std::views::reverse(match.weights.scales))
    result = ScaledAlong(builder, result, match.channel_axis(), {!scale.divides, scale.factors});
  builder.graph().ReplaceUses(*match.result(), *result);
}

bool HasLargeFloatWeights(const Node& product) {
  return !IsQuantized(product) && IsLargeWeight(*product.input(kWeights));
}

void FollowFirstBlock(RewriteRun& run, const Node& product, const Matched<Scaling>& own) {
  const auto& chosen = run.weight_forms().scaled;
  const auto found = chosen.find(ConstantKey(*product.input(kWeights)));
  if (found == chosen.end()) return;
  if (own && own->weights.form == found->second.form) return run.Take(product, own, ApplyScaling);
  Scaling forced(product);
  forced.weights = found->second;
  forced.shifts.resize(forced.weights.scales.size());
  run.Take(product, Matched(std::move(forced)), ApplyAndUndoScaling);
}

}  // namespace

void FoldScales(RewriteRun& run) {
  if (run.Nodes({"Mul", "RealDiv"}).empty() && run.weight_forms().scaled.empty()) return;
  std::vector<Scaling> of_large_weights;
  WantedForms wanted;
  const auto visit = [&](const Node& product) {
    Matched<Scaling> match = ScaleMatcher(product, run.evaluator()).Match();
    if (HasLargeFloatWeights(product) && run.follows())
      return FollowFirstBlock(run, product, match);
    if (!HasLargeFloatWeights(product) || !match) return run.Take(product, match, ApplyScaling);
    wanted[&product] = ConstantKey(*product.input(kWeights)) + match->weights.form;
    of_large_weights.push_back(std::move(*match));
  };
  VisitEach(run.Nodes({"QuantizedConv", "QuantizedMatMul", "Conv", "BatchMatMulV2"}), visit);

  const auto conflicts = FindConflicts(run.graphs(), wanted);
  for (Scaling& match : of_large_weights) {
    const Node& product = match.product();
    if (const auto conflict = conflicts.find(&product); conflict != conflicts.end()) {
      run.Report({&product,
                  "its weights are also read by {}, so scaling them would store them twice",
                  {conflict->second}});
    } else {
      run.weight_forms().scaled[ConstantKey(*product.input(kWeights))] = match.weights;
      run.Take(product, Matched(std::move(match)), ApplyScaling);
    }
  }
}

}  // namespace ge
