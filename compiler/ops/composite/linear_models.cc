// Linear models, and support vector machines, which are linear in the values of their kernel.
#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/ops/composite/loops.h"
#include "compiler/ops/composite/scores.h"

namespace ge::composite {
namespace {

using enum DataType;

// [count, features]. ONNX Runtime ignores any further coefficients, and its tutorial's model has
// some. Where the width is open, rows that are too short are the caller's mistake.
Array Coefficients(Array x, int64_t count) {
  const Array all = FloatsOf(x.op(), "coefficients");
  const int64_t features = x.dim(1).constant().value_or(0);
  if (features == 0 || features > all.fixed_dim(0) / count)
    return RowsFor(x, "coefficients", count);
  return all.Slice(0, 0, count * features).Reshape({count, features});
}

Array LinearScores(Array x, int64_t count) {
  Expansion& op = x.op();
  x = FeatureRows(x).As(kFloat);
  const Array scores = MatMul(x, Coefficients(x, count).Transposed());
  const Array intercepts = FloatsOf(op, "intercepts");
  if (intercepts.count() == 0) return scores;
  op.Require(Equal(intercepts.count(), count), "it has {} intercepts for {} scores",
             {intercepts.count(), count});
  return scores + intercepts;
}

Array LinearRegressor(Expansion& op, Array x) {
  return PostTransformed(LinearScores(x, PositiveInt(op, "targets")));
}

Arrays LinearClassifier(Expansion& op, Array x) {
  int64_t count = std::ssize(Floats(op, "intercepts"));
  if (count == 0) count = x.dim(-1) == std::ssize(Floats(op, "coefficients")) ? 1 : ClassCount(op);
  const Array scores = LinearScores(x, count);
  if (count > 1) return {BestLabel(scores), PostTransformed(scores)};
  return {SecondLabelIf(scores > 0), PostTransformedPair(scores, false)};
}

// Between each row of a and each of b. The terms cancel where two rows are close, which float32
// would not survive.
Array SquaredDistances(Array a, Array b) {
  const Array x = a.As(kDouble), y = b.As(kDouble).Transposed();
  const Array lengths = (x * x).Sum({1}) + (y * y).Sum({0});
  return Where(lengths < kInfinity, Maximum(lengths - (MatMul(x, y) * 2), 0), lengths)
      .As(a.dtype());
}

Array CDist(Expansion& op, Array a, Array b) {
  op.RequireRank(0, 2);
  op.RequireRank(1, 2);
  const Array squares = SquaredDistances(a, b);
  return Choice(op, "metric", {"euclidean", "sqeuclidean"}) == "euclidean" ? Sqrt(squares)
                                                                           : squares;
}

// [rows, support vectors]
Array KernelValues(Array x, int64_t count) {
  Expansion& op = x.op();
  const std::string_view kernel = Choice(op, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<double> parameters = Floats(op, "kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  const Array vectors = RowsFor(x, "support_vectors", count);
  if (kernel == "RBF") return Exp(SquaredDistances(x, vectors) * -gamma);
  const Array products = MatMul(x, vectors.Transposed());
  if (kernel == "LINEAR") return products;
  const Array scaled = (products * gamma) + offset;
  return kernel == "POLY" ? Pow(scaled, degree) : Tanh(scaled);
}

double FirstRho(const Expansion& op) {
  if (Floats(op, "rho").empty()) op.Fail(Code::kShapeMismatch, "it has no `rho`");
  return Floats(op, "rho")[0];
}

Array SVMRegressor(Expansion& op, Array x) {
  x = FeatureRows(x).As(kFloat);
  if (Int(op, "n_supports") > 0) x = KernelValues(x, Int(op, "n_supports"));
  const Array score = MatMul(x, RowsFor(x, "coefficients", 1).Transposed()) + FirstRho(op);
  return Flag(op, "one_class") ? Where(score > 0, score.Like(1), -1) : PostTransformed(score);
}

// Each pair of classes holds a contest. The pairs are in the order (0, 1), (0, 2), ... (1, 2), ...
class Contests {
 public:
  explicit Contests(Expansion& op) : op_(op), classes_(ClassCount(op)) {
    if (classes_ < 2) op.Fail(Code::kShapeMismatch, "it needs two classes or more");
    rho_ = OneForEach("rho");
  }

  Array OneForEach(std::string_view key) const {
    const Array values = FloatsOf(op_, key);
    const int64_t pairs = classes_ * (classes_ - 1) / 2;
    op_.Require(Equal(values.count(), pairs), rt2::Text("`{}` has {{}} values for {{}} pairs", key),
                {values.count(), pairs});
    return values;
  }

  // [rows, pairs], and positive where the first class wins.
  Array Margins(Array x) const {
    const auto& counts = op_.attr<Ints>("vectors_per_class");
    const int64_t most = std::ssize(Floats(op_, "coefficients"));
    if (std::ssize(counts) != classes_ ||
        !std::ranges::all_of(counts, [&](int64_t count) { return count >= 0 && count <= most; }))
      op_.Fail(Code::kShapeMismatch, "`vectors_per_class` must have a count for each class");
    // The two classes' shares are large, and nearly cancel.
    const Array values = KernelValues(x, std::reduce(counts.begin(), counts.end())).As(kDouble);
    const Array coefficients = RowsFor(values, "coefficients", classes_ - 1);
    Arrays shares;  // Of each class's vectors, in its contest with each other class.
    int64_t start = 0;
    for (const int64_t count : counts) {
      shares.push_back(
          MatMul(values.Slice(1, start, count), coefficients.Slice(1, start, count).Transposed()));
      start += count;
    }
    Ints firsts, seconds;
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) {
        firsts.push_back((i * (classes_ - 1)) + j - 1);
        seconds.push_back((j * (classes_ - 1)) + i);
      }
    }
    const Array all = Concat(shares, 1);
    const Array sums =
        all.Gather(1, IntVector(op_, firsts)) + all.Gather(1, IntVector(op_, seconds));
    return (sums + rho_.As(kDouble)).As(kFloat);
  }

  // From the first class's chance in each pair to [class, opponent, rows], with a diagonal of 0.
  Array Table(Array chances) const {
    const int64_t pairs = classes_ * (classes_ - 1) / 2;
    Ints sources(classes_ * classes_, 2 * pairs);
    for (int64_t i = 0, pair = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j, ++pair) {
        sources[(i * classes_) + j] = pair;
        sources[(j * classes_) + i] = pairs + pair;
      }
    }
    const Array first = chances.Transposed();
    return Concat({first, 1 - first}, 0)
        .Pad(0, 0, 1, 0)
        .Gather(0, IntVector(op_, sources).Reshape({classes_, classes_}));
  }

 private:
  Expansion& op_;
  int64_t classes_;
  Array rho_;
};

// One sweep of the second method of Wu, Lin and Weng, "Probability estimates for multi-class
// classification by pairwise coupling", which minimises p' Q p. p is [classes, rows]. A row stops
// where libsvm's does, since the result shows how far it has come.
Arrays CouplingSweep(Expansion& op, Array /*trip*/, Array p, Array q) {
  const int64_t classes = p.fixed_dim(0);
  Array gradient = (q * p).Sum({1}).Without({1});
  Array value = (p * gradient).Sum({0});
  const Array moving = ~(Abs(gradient - value).Amax({0}) < 0.005 / static_cast<double>(classes));
  for (int64_t t = 0; t < classes; ++t) {
    const Array row = q.At(0, t), own = row.Slice(0, t, 1), slope = gradient.Slice(0, t, 1);
    const Array step = Where(moving, (value - slope) / own, 0), total = step + 1;
    p = (p + (step * Equals(Iota(op, classes), t).As(kFloat).Unsqueeze(1))) / total;
    value = (value + (step * ((step * own) + (slope * 2)))) / (total * total);
    gradient = (gradient + (step * row)) / total;
  }
  return {p, moving.As(kFloat).Sum({0, 1}).Scalar() > 0};
}

// [rows, classes], from a Table of chances.
Array Coupled(Array chances) {
  constexpr int64_t kMostSweeps = 100;
  Expansion& op = chances.op();
  const int64_t classes = chances.fixed_dim(0);
  const Array against = chances.Transpose({1, 0, 2}), order = Iota(op, classes);
  const Array q = Where(Equals(order.Along(0, 3), order.Along(1, 3)), (against * against).Sum({1}),
                        -(against * chances));
  const Array even =
      chances.Like(1 / static_cast<double>(classes)).BroadcastTo({classes, chances.dim(2)});
  return RepeatWhile(op, kMostSweeps, "CouplingSweep", {even}, {q})[0].Transposed();
}

Arrays SVMClassifier(Expansion& op, Array x) {
  x = FeatureRows(x).As(kFloat);
  if (Floats(op, "support_vectors").empty()) {
    const Array scores =
        MatMul(x, RowsFor(x, "coefficients", ClassCount(op)).Transposed()) + FirstRho(op);
    return {BestLabel(scores), PostTransformed(scores)};
  }
  const Contests contests(op);
  const Array margins = contests.Margins(x);
  const Array wins = contests.Table((margins > 0).As(kFloat)).Sum({1}).Without({1});
  const Array label = BestLabel(wins.Transposed());
  if (Floats(op, "prob_a").empty()) {
    if (ClassCount(op) > 2) return {label, PostTransformed(margins)};
    return {label, PostTransformedPair(margins, op.attr<std::string>("post_transform") == "NONE")};
  }
  constexpr double kLeastChance = 1e-7;
  const Array chances =
      Sigmoid(-((margins * contests.OneForEach("prob_a")) + contests.OneForEach("prob_b")));
  return {label,
          PostTransformed(Coupled(contests.Table(Clamp(chances, kLeastChance, 1 - kLeastChance))))};
}

std::vector<AttrDef> WithKernel(std::vector<AttrDef> attrs) {
  attrs.insert(attrs.end(), {{"coefficients", AttrType::kFloats},
                             {"kernel_params", std::vector<double>()},
                             {"kernel_type", "LINEAR"},
                             {"post_transform", "NONE"},
                             {"rho", AttrType::kFloats},
                             {"support_vectors", std::vector<double>()}});
  return attrs;
}

std::vector<OpDef> LinearModelOps() {
  const std::vector<double> none;
  return {
      {.name = "LinearRegressor",
       .doc = "Each row's scores, with one row of coefficients for each target.",
       .inputs = {"x"},
       .attrs = {{"coefficients", AttrType::kFloats},
                 {"intercepts", none},
                 {"post_transform", "NONE"},
                 {"targets", 1}},
       .expand = Formula(LinearRegressor)},
      {.name = "LinearClassifier",
       .doc = "The same with each row's label. Two classes may share one row of coefficients.",
       .inputs = {"x"},
       .outputs = {"label", "scores"},
       .attrs = {{"classlabels_ints", AttrType::kInts},
                 {"coefficients", AttrType::kFloats},
                 {"intercepts", none},
                 {"multi_class", 0},
                 {"post_transform", "NONE"}},
       .expand = Formula(LinearClassifier)},
      {.name = "SVMRegressor",
       .doc = "Each row's score from a support vector machine, or with `one_class` its sign.",
       .inputs = {"x"},
       .attrs = WithKernel({{"n_supports", 0}, {"one_class", 0}}),
       .expand = Formula(SVMRegressor)},
      {.name = "SVMClassifier",
       .doc = "Each row's label from a vote between pairs of classes. The scores are the pairs' "
              "margins, or with `prob_a` the classes' probabilities.",
       .inputs = {"x"},
       .outputs = {"label", "scores"},
       .attrs = WithKernel({{"classlabels_ints", AttrType::kInts},
                            {"prob_a", none},
                            {"prob_b", none},
                            {"vectors_per_class", Ints()}}),
       .expand = Formula(SVMClassifier)},
      {.name = "CouplingSweep",
       .doc = "One trip of the loop that finds an SVMClassifier's probabilities.",
       .inputs = {"trip", "p", "q"},
       .outputs = {"next_p", "moving"},
       .internal = true,
       .expand = Formula(CouplingSweep)},
      {.name = "CDist",
       .doc = "The distance, or its square, between each row of a and each row of b.",
       .inputs = {"a", "b"},
       .attrs = {{"metric", "sqeuclidean"}},
       .expand = Formula(CDist)},
  };
}

const BuiltinOps kOps(LinearModelOps);

}  // namespace
}  // namespace ge::composite
