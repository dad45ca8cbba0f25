// Reductions and running totals that come down to the core ones.
#include <algorithm>

#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

// As in ONNX: no axes mean all of them, unless the node says otherwise.
Array Reduced(Array x, Array (*reduce)(Array, const Ints&)) {
  const Expansion& op = x.op();
  Ints axes = op.has(1) ? op.ConstantInts(1) : Ints();
  if (axes.empty() && !Flag(op, "noop_with_empty_axes")) axes = AxesBetween(0, x.rank());
  const Array y = reduce(x, axes);
  return (Flag(op, "keepdims") ? y : y.Without(axes)).As(x.dtype());
}

Array L1(Array x, const Ints& axes) { return Abs(x).Sum(axes); }
Array SumSquare(Array x, const Ints& axes) { return (x * x).Sum(axes); }
Array L2(Array x, const Ints& axes) { return Sqrt(SumSquare(x.AsFloats(), axes)); }
Array LogSum(Array x, const Ints& axes) { return Log(x.AsFloats().Sum(axes)); }

// What may be subtracted before exp, so that it does not overflow.
Array FiniteOrZero(Array x) { return Where(Abs(x) < kInfinity, x, 0); }

Array LogSumExp(Array input, const Ints& axes) {
  const Array x = input.AsFloats();
  const Array shift = FiniteOrZero(x.Amax(axes));
  return Log(Exp(x - shift).Sum(axes)) + shift;
}

template <Array (*kReduce)(Array, const Ints&)>
Array Reduction(Expansion& /*op*/, Array x) {
  return Reduced(x, kReduce);
}

Array ReduceSumD(Expansion& op, Array x) {
  return {op, op.builder().Reduce("ReduceSum", x.value(), op.attr<Ints>("axes"),
                                  Flag(op, "keep_dims"))};
}

Array ReduceMeanD(Expansion& op, Array x) {
  return Apply("ReduceMean", {x, Sizes(op, ToDims(op.attr<Ints>("axes")))},
               AttrsFor(op, "ReduceMean"));
}

Array LogAddExp(Array a, Array b) {
  const Array high = Maximum(a, b);
  return Where(Abs(high) < kInfinity, high + Apply("Log1p", {Exp(Minimum(a, b) - high)}), high);
}

// In rounds: each combines every element with the one twice as far back as before. An open size
// gets the rounds of the longest axis that we allow.
Array LogCumSumExp(Expansion& op, Array x) {
  constexpr int64_t kLongestAxis = int64_t{1} << 24;
  const int64_t axis = Int(op, "axis");
  const Expr size = x.dim(axis);
  op.Require(LessEqual(size, kLongestAxis), "the axis has {} elements; the limit is {}",
             {size, kLongestAxis});
  for (int64_t reach = 1; reach < std::min(size.bounds().max, kLongestAxis); reach *= 2) {
    const Expr gap = Min(reach, size);
    x = LogAddExp(x.Slice(axis, 0, size - gap).Pad(axis, gap, 0, -kInfinity), x);
  }
  return x;
}

Array NegativeLogLikelihood(Expansion& op, Array x, Array labels, Array weights) {
  const Array given = labels.As(DataType::kInt64);
  const std::optional<int64_t> ignored_label = OptionalInt(op, "ignore_index");
  const Array ignored =
      ignored_label ? Equals(given, *ignored_label) : Scalar(op, DataType::kBool, 0);
  const Array label = Where(ignored, 0, given);
  const Array weight =
      Where(ignored, 0, weights ? weights.Gather(0, label) : x.Like(1).BroadcastTo(label.dims()));
  const Array loss =
      Where(ignored, 0, -x.GatherElements(1, label.Unsqueeze(1)).Without({1}) * weight);
  const std::string_view reduction = Choice(op, "reduction", {"none", "sum", "mean"});
  if (reduction == "none") return loss;
  const Array total = loss.Flatten().Sum({0}).Scalar();
  return reduction == "sum" ? total : total / weight.Flatten().Sum({0}).Scalar();
}

Arrays SoftmaxCrossEntropy(Expansion& op, Array scores, Array labels, Array weights) {
  const Array log_prob = Apply("LogSoftmaxV2", {scores}, {{"axes", Ints{1}}});
  return {NegativeLogLikelihood(op, log_prob, labels, weights), log_prob};
}

OpDef OnnxReduction(const char* name, const char* doc, Array (*formula)(Expansion&, Array)) {
  return {.name = name,
          .doc = doc,
          .inputs = {"x", "axes?"},
          .attrs = {{"keepdims", 1}, {"noop_with_empty_axes", 0}},
          .expand = Wide(formula)};
}

std::vector<OpDef> ReductionOps() {
  const std::vector<AttrDef> loss = {AttrDef::Optional("ignore_index", AttrType::kInt),
                                     {"reduction", "mean"}};
  return {
      OnnxReduction("ReduceL1", "The sum of magnitudes over the axes.", Reduction<L1>),
      OnnxReduction("ReduceL2", "The Euclidean norm over the axes.", Reduction<L2>),
      OnnxReduction("ReduceSumSquare", "The sum of squares over the axes.", Reduction<SumSquare>),
      OnnxReduction("ReduceLogSum", "The logarithm of the sum over the axes.", Reduction<LogSum>),
      OnnxReduction("ReduceLogSumExp", "log(sum(exp(x))) over the axes.", Reduction<LogSumExp>),
      {.name = "ReduceSumD",
       .doc = "ReduceSum, with the axes as an attribute.",
       .inputs = {"x"},
       .attrs = {{"axes", AttrType::kInts}, {"keep_dims", false}},
       .expand = Formula(ReduceSumD)},
      {.name = "ReduceMeanD",
       .doc = "ReduceMean, with the axes as an attribute.",
       .inputs = {"x"},
       .attrs = {{"axes", AttrType::kInts}, {"keep_dims", false}, {"noop_with_empty_axes", false}},
       .expand = Formula(ReduceMeanD)},
      {.name = "LogCumSumExp",
       .doc = "The running log(sum(exp(x))) along `axis`.",
       .inputs = {"x"},
       .attrs = {{"axis", 0}},
       .expand = Wide(LogCumSumExp)},
      {.name = "NegativeLogLikelihoodLoss",
       .doc = "Minus the log-probability of each target, weighted.",
       .inputs = {"x", "target", "weight?"},
       .outputs = {"loss"},
       .attrs = loss,
       .expand = Wide(NegativeLogLikelihood)},
      {.name = "SoftmaxCrossEntropyLoss",
       .doc = "NegativeLogLikelihoodLoss of the log-softmax over axis 1.",
       .inputs = {"scores", "labels", "weights?"},
       .outputs = {"loss", "log_prob"},
       .attrs = loss,
       .expand = Wide(SoftmaxCrossEntropy)},
  };
}

const BuiltinOps kOps(ReductionOps);

}  // namespace
}  // namespace ge::composite
