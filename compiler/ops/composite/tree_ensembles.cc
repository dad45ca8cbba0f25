// What becomes of the votes of decision trees.
#include <algorithm>
#include <string>
#include <utility>

#include "compiler/ops/composite/scores.h"

namespace ge::composite {
namespace {

// In the type of the votes.
Array Scores(Array x, Array nodes, Array votes, std::string_view aggregate) {
  Expansion& op = x.op();
  Attrs attrs = AttrsFor(op, "Forest");
  attrs["combine"] = std::string(aggregate == "AVERAGE" ? "SUM" : aggregate);
  Array scores = Apply("Forest", {FeatureRows(x).As(votes.dtype()), nodes, votes}, attrs);
  if (aggregate == "AVERAGE") {
    scores = scores / std::max<int64_t>(std::ssize(op.attr<Ints>("trees")) / 4, 1);
  } else if (aggregate != "SUM") {
    scores = Where(IsNan(scores), 0, scores);
  }
  const Array base = FloatsOf(op, "base_values", votes.dtype());
  if (base.count() == 0) return scores;
  op.Require(Equal(base.count(), scores.dim(1)), "it has {} base values for {} scores",
             {base.count(), scores.dim(1)});
  return scores + base;
}

Array TreeEnsemble(Expansion& op, Array x, Array nodes, Array votes) {
  const std::string_view aggregate =
      Choice(op, "aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  return PostTransformed(Scores(x, nodes, votes, aggregate)).As(DataTypeOr(op, "dtype", x.dtype()));
}

Arrays TreeEnsembleClassifier(Expansion& op, Array x, Array nodes, Array votes) {
  const Array scores = Scores(x, nodes, votes, "SUM");
  if (!HasAttr(op, "deciding_target"))
    return {BestLabel(scores), PostTransformed(scores).As(DataType::kFloat)};
  const int64_t target = Int(op, "deciding_target");
  if (target < 0 || target >= Int(op, "n_targets"))
    op.Fail(Code::kShapeMismatch, "it has no target {} to decide by", target);
  const double threshold = Float(op, "threshold");
  const Array shown =
      scores.dim(1) == 1 ? PostTransformedPair(scores, threshold == 0) : PostTransformed(scores);
  return {SecondLabelIf(scores.At(1, target) > threshold), shown.As(DataType::kFloat)};
}

std::vector<AttrDef> WithTrees(std::vector<AttrDef> attrs) {
  attrs.insert(attrs.end(), {{"base_values", std::vector<double>()},
                             {"features", AttrType::kInt},
                             {"n_targets", AttrType::kInt},
                             {"post_transform", "NONE"},
                             {"trees", AttrType::kInts}});
  return attrs;
}

std::vector<OpDef> TreeOps() {
  return {
      {.name = "TreeEnsemble",
       .doc = "Each row's scores from decision trees, which the importer has packed.",
       .inputs = {"x", "nodes", "votes"},
       .attrs = WithTrees(
           {{"aggregate_function", "SUM"}, AttrDef::Optional("dtype", AttrType::kDataType)}),
       .expand = Formula(TreeEnsemble)},
      {.name = "TreeEnsembleClassifier",
       .doc = "The same with each row's label: that of its greatest score, or the second of two if "
              "the score of `deciding_target` exceeds `threshold`.",
       .inputs = {"x", "nodes", "votes"},
       .outputs = {"label", "scores"},
       .attrs = WithTrees({{"classlabels_ints", AttrType::kInts},
                           AttrDef::Optional("deciding_target", AttrType::kInt),
                           {"threshold", 0.0}}),
       .expand = Formula(TreeEnsembleClassifier)},
  };
}

const BuiltinOps kOps(TreeOps);

}  // namespace
}  // namespace ge::composite
