#include "compiler/ops/composite/scores.h"

#include <numbers>

namespace ge::composite {
namespace {

std::string_view TransformOf(const Expansion& op) {
  return Choice(op, "post_transform", {"NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"});
}

// Winitzki's approximation of the inverse of erf, which ONNX's reference and ONNX Runtime both use.
Array Probit(Array p) {
  constexpr double kFit = 0.147;
  const Array x = (p * 2) - 1;
  const Array log = Log((1 - x) * (1 + x));
  const Array middle = (log * 0.5) + (2 / (std::numbers::pi * kFit));
  const Array size = Sqrt(Sqrt((middle * middle) - (log / kFit)) - middle) * std::numbers::sqrt2;
  return Where(x < 0, -size, size);
}

Array LabelsAt(Array classes) {
  Expansion& op = classes.op();
  const auto& labels = op.attr<Ints>("classlabels_ints");
  return labels == AxesBetween(0, std::ssize(labels)) ? classes
                                                      : IntVector(op, labels).Gather(0, classes);
}

}  // namespace

const std::vector<double>& Floats(const Expansion& op, std::string_view key) {
  return op.attr<std::vector<double>>(key);
}

Array FloatsOf(Expansion& op, std::string_view key, DataType dtype) {
  const std::vector<double>& values = Floats(op, key);
  return {op, op.builder().Const(Tensor::FromFloats(dtype, {std::ssize(values)}, values))};
}

Array IntVector(Expansion& op, const Ints& values) {
  return {op, op.builder().Const(Tensor::FromInts(DataType::kInt64, {std::ssize(values)}, values))};
}

Array FeatureRows(Array x) {
  if (x.rank() != 1 && x.rank() != 2) {
    x.op().Fail(Code::kShapeMismatch, "it takes [rows, features] or one row, not the shape {}",
                ToString(x.dims()));
  }
  return x.rank() == 1 ? x.Unsqueeze(0) : x;
}

Array RowsFor(Array x, std::string_view key, int64_t rows) {
  Expansion& op = x.op();
  const Array numbers = FloatsOf(op, key, x.dtype());
  const Expr features = ExactQuotient(op, numbers.count(), rows);
  op.Require(Equal(x.dim(1), features), "it takes rows of {} features, not of {}",
             {features, x.dim(1)});
  return numbers.Reshape({rows, features});
}

Array PostTransformed(Array scores) {
  const std::string_view transform = TransformOf(scores.op());
  if (transform == "LOGISTIC") return Sigmoid(scores);
  if (transform == "PROBIT") return Probit(scores);
  // The softmax of one score would always be 1, and ONNX Runtime leaves it out.
  if (transform == "NONE" || scores.dim(1) == 1) return scores;
  if (transform == "SOFTMAX_ZERO") scores = Where(Abs(scores) <= 1e-7, -kInfinity, scores);
  return Apply("SoftmaxV2", {scores}, {{"axes", Ints{1}}});
}

Array PostTransformedPair(Array score, bool is_margin) {
  const std::string_view transform = TransformOf(score.op());
  const Array both = Concat({is_margin || transform == "LOGISTIC" ? -score : 1 - score, score}, 1);
  return transform.starts_with("SOFTMAX") ? both : PostTransformed(both);
}

Array BestLabel(Array scores) {
  Expansion& op = scores.op();
  op.Require(Equal(scores.dim(1), ClassCount(op)), "it has {} scores for {} classes",
             {scores.dim(1), ClassCount(op)});
  return LabelsAt(
      Apply("ArgMaxV2", {scores, Scalar(op, DataType::kInt64, 1)}, {{"dtype", DataType::kInt64}}));
}

Array SecondLabelIf(Array flags) {
  Expansion& op = flags.op();
  op.Require(Equal(ClassCount(op), 2), "it has one score for {} classes", {ClassCount(op)});
  return LabelsAt(flags.Flatten().As(DataType::kInt64));
}

int64_t ClassCount(const Expansion& op) {
  const int64_t count = std::ssize(op.attr<Ints>("classlabels_ints"));
  if (count == 0) op.Fail(Code::kShapeMismatch, "it has no class labels");
  return count;
}

}  // namespace ge::composite
