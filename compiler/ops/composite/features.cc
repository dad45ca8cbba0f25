// Preparing features for a classical model: scaling, filling in, encoding and choosing them.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "compiler/ops/composite/scores.h"

namespace ge::composite {
namespace {

using enum DataType;

Array ForEachFeature(Array x, Array values) {
  if (values.count() == 1) return values.Scalar();
  x.op().Require(Equal(values.count(), x.dim(-1)), "it has {} values for {} features",
                 {values.count(), x.dim(-1)});
  return values;
}

Array Scaler(Expansion& op, Array x) {
  if (x.dtype() != kDouble) x = x.As(kFloat);
  if (!Floats(op, "offset").empty()) x = x - ForEachFeature(x, FloatsOf(op, "offset", x.dtype()));
  if (!Floats(op, "scale").empty()) x = x * ForEachFeature(x, FloatsOf(op, "scale", x.dtype()));
  return x.As(kFloat);
}

Array NormOfRows(Array x) {
  const std::string_view norm = Choice(x.op(), "norm", {"MAX", "L1", "L2"});
  if (norm == "MAX") return Where(IsNan(x), -kInfinity, x).Amax({-1});
  return norm == "L1" ? Abs(x).Sum({-1}) : Sqrt((x * x).Sum({-1}));
}

Array Normalizer(Expansion& /*op*/, Array x) {
  x = x.As(kFloat);
  const Array norm = NormOfRows(x);
  return x / Where(Equals(norm, 0), 1, norm);
}

Array Binarizer(Expansion& op, Array x) {
  return (x.AsFloats() > Float(op, "threshold")).As(x.dtype());
}

Array Imputer(Expansion& op, Array x) {
  if (!IsFloat(x.dtype())) {
    const Array values = IntVector(op, op.attr<Ints>("imputed_value_int64s")).As(x.dtype());
    return Where(Equals(x.As(kInt64), Int(op, "replaced_value_int64")), ForEachFeature(x, values),
                 x);
  }
  const double replaced = Float(op, "replaced_value_float");
  return Where(std::isnan(replaced) ? IsNan(x) : Equals(x, replaced),
               ForEachFeature(x, FloatsOf(op, "imputed_value_floats", x.dtype())), x);
}

// Where each element is among the keys, or else `absent`, by a binary search.
template <class Key>
Array Search(Array x, const std::map<Key, int64_t>& places, int64_t absent) {
  Expansion& op = x.op();
  if (places.empty()) return Scalar(op, kInt64, absent).BroadcastTo(x.dims());
  std::vector<Key> keys;
  Ints results;
  for (const auto& [key, place] : places) {
    keys.push_back(key);
    results.push_back(place);
  }
  keys.resize(std::bit_ceil(keys.size()), keys.back());
  results.resize(keys.size(), results.back());
  Array sorted;
  if constexpr (std::is_integral_v<Key>) {
    sorted = IntVector(op, keys);
  } else {
    sorted = {op, op.builder().Const(Tensor::FromFloats(x.dtype(), {std::ssize(keys)}, keys))};
  }
  Array at = Scalar(op, kInt64, 0);
  for (int64_t half = std::ssize(keys) / 2; half > 0; half /= 2)
    at = Where(sorted.Gather(0, at + half) <= x, at + half, at);
  return Where(Equals(sorted.Gather(0, at), x), IntVector(op, results).Gather(0, at), absent);
}

// The last place of each element among the keys, or else their count. NaN finds NaN.
Array PlacesIn(const Tensor& keys, Array x) {
  if (!IsFloat(keys.dtype())) {
    std::map<int64_t, int64_t> places;
    for (int64_t place = 0; const int64_t key : keys.ToInts()) places[key] = place++;
    const Array found = Search(x.As(kInt64), places, keys.count());
    return IsFloat(x.dtype()) ? Where(IsNan(x), keys.count(), found) : found;
  }
  std::map<double, int64_t> places;
  int64_t of_nan = keys.count();
  for (int64_t place = 0; const double key : keys.ToFloats())
    (std::isnan(key) ? of_nan : places[key]) = place++;
  x = x.As(keys.dtype());
  return Where(IsNan(x), of_nan, Search(x, places, keys.count()));
}

Array LabelEncoder(Expansion& op, Array x) {
  const auto& keys = op.attr<Tensor>("keys_tensor");
  const Array values(op, op.builder().Const(op.attr<Tensor>("values_tensor")));
  const Array otherwise(op, op.builder().Const(op.attr<Tensor>("default_tensor")));
  op.Require(Equal(values.count(), keys.count()), "it has {} values for {} keys",
             {values.count(), keys.count()});
  op.Require(Equal(otherwise.count(), 1), "it has {} defaults", {otherwise.count()});
  return Concat({values.Flatten(), otherwise.Flatten().As(values.dtype())}, 0)
      .Gather(0, PlacesIn(keys, x));
}

Array OneHotEncoder(Expansion& op, Array x) {
  const auto& categories = op.attr<Ints>("cats_int64s");
  const int64_t count = std::ssize(categories);
  const Array places = PlacesIn(Tensor::FromInts(kInt64, {count}, categories), x);
  if (!Flag(op, "zeros")) {
    const Expr unknown = Equals(places, count).As(kInt64).Flatten().Sum({0}).ReadInt();
    op.Require(Equal(unknown, 0), "{} of its values are in no category, and `zeros` is 0",
               {unknown});
  }
  return Equals(places.Unsqueeze(-1), Iota(op, count)).As(kFloat);
}

Array ArrayFeatureExtractor(Expansion& /*op*/, Array x, Array indices) {
  return (x.rank() == 1 ? x.Unsqueeze(0) : x).Gather(-1, indices.Flatten());
}

Array FeatureVectorizer(Expansion& op) {
  const auto& widths = op.attr<Ints>("inputdimensions");
  if (widths.size() != op.input_count() || std::ranges::any_of(widths, [](int64_t width) {
        return width < 0 || width > kSizeBounds.max;
      }))
    op.Fail(Code::kShapeMismatch, "`inputdimensions` must have a width for each input");
  Arrays parts = InputsBetween(op, 0, op.input_count());
  for (size_t i = 0; i < parts.size(); ++i) {
    const Array x = parts[i].As(kFloat);
    const Array rows = x.rank() < 2 ? x.Reshape({1, x.count()}) : x.MergeAxes(1, x.rank());
    parts[i] = rows.Pad(1, 0, widths[i] - rows.dim(1), 0);
  }
  return Concat(parts, 1);
}

std::vector<OpDef> FeatureOps() {
  const std::vector<double> none;
  return {
      {.name = "Scaler",
       .doc = "(x - offset) * scale as float32, with one value of each or one for each feature.",
       .inputs = {"x"},
       .attrs = {{"offset", none}, {"scale", none}},
       .expand = Formula(Scaler)},
      {.name = "Normalizer",
       .doc = "Each row as float32, divided by its MAX, L1 or L2 norm unless that is 0.",
       .inputs = {"x"},
       .attrs = {{"norm", "MAX"}},
       .expand = Formula(Normalizer)},
      {.name = "Binarizer",
       .doc = "1 where x exceeds the threshold, and 0 elsewhere.",
       .inputs = {"x"},
       .attrs = {{"threshold", 0.0}},
       .expand = Formula(Binarizer)},
      {.name = "Imputer",
       .doc = "x with its feature's imputed value in place of the replaced one, which may be NaN.",
       .inputs = {"x"},
       .attrs = {{"imputed_value_floats", none},
                 {"imputed_value_int64s", Ints()},
                 {"replaced_value_float", 0.0},
                 {"replaced_value_int64", 0}},
       .expand = Formula(Imputer)},
      {.name = "LabelEncoder",
       .doc = "For each element, the value of the last key that equals it, or else the default.",
       .inputs = {"x"},
       .attrs = {{"default_tensor", AttrType::kTensor},
                 {"keys_tensor", AttrType::kTensor},
                 {"values_tensor", AttrType::kTensor}},
       .expand = Formula(LabelEncoder)},
      {.name = "OneHotEncoder",
       .doc = "A new last axis, with 1 at each element's category. Without `zeros`, an element in "
              "no category fails the run.",
       .inputs = {"x"},
       .attrs = {{"cats_int64s", AttrType::kInts}, {"zeros", 1}},
       .expand = Formula(OneHotEncoder)},
      {.name = "ArrayFeatureExtractor",
       .doc = "The features at all the indices, along the last axis. A vector is one row.",
       .inputs = {"x", "indices"},
       .expand = Formula(ArrayFeatureExtractor)},
      {.name = "FeatureVectorizer",
       .doc = "The inputs' rows side by side as float32, each cut or padded to its width.",
       .inputs = {"x*"},
       .attrs = {{"inputdimensions", AttrType::kInts}},
       .expand = Formula(FeatureVectorizer)},
  };
}

const BuiltinOps kOps(FeatureOps);

}  // namespace
}  // namespace ge::composite
