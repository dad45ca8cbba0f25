// Counting n-grams of integer tokens.
#include <algorithm>

#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

// How often each row of `grams` occurs in each row of x, with its tokens `gap` apart.
Array Occurrences(Array x, Array grams, int64_t gap) {
  const int64_t length = grams.fixed_dim(1);
  const Expr starts = Max(x.dim(1) - ((length - 1) * gap), 0);
  Array matches = Scalar(x.op(), DataType::kBool, 1);
  for (int64_t i = 0; i < length; ++i) {
    matches = matches & Equals(x.Slice(1, i * gap, starts).Unsqueeze(2), grams.At(1, i));
  }
  return matches.As(DataType::kFloat).Sum({1}).Without({1});
}

// One column for each n-gram of the pool.
Array Counts(Array x) {
  Expansion& op = x.op();
  const Array pool = Sizes(op, ToDims(op.attr<Ints>("pool_int64s")));
  const auto& starts = op.attr<Ints>("ngram_counts");
  Arrays columns = {Scalar(op, DataType::kFloat, 0).BroadcastTo({x.dim(0), 0})};
  for (int64_t n = 1; n <= std::ssize(starts); ++n) {
    const Expr tokens = (n < std::ssize(starts) ? starts[n] : pool.count()) - starts[n - 1];
    const Array grams =
        pool.Slice(0, starts[n - 1], tokens).Reshape({ExactQuotient(op, tokens, n), n});
    Array count = Scalar(op, DataType::kFloat, 0).BroadcastTo({x.dim(0), grams.dim(0)});
    const bool counted = n >= Int(op, "min_gram_length") && n <= Int(op, "max_gram_length");
    const int64_t skips = n == 1 ? 0 : std::min(Int(op, "max_skip_count"), x.dim(1).bounds().max);
    for (int64_t skip = 0; counted && skip <= skips; ++skip)
      count = count + Occurrences(x, grams, skip + 1);
    columns.push_back(count);
  }
  return Concat(columns, 1);
}

Array TfIdfVectorizer(Expansion& op, Array x) {
  const std::string_view mode = Choice(op, "mode", {"TF", "IDF", "TFIDF"});
  const auto& places = op.attr<Ints>("ngram_indexes");
  const auto& weights = op.attr<std::vector<double>>("weights");
  if (places.empty()) op.Fail(Code::kShapeMismatch, "it has no ngram_indexes");
  Array counts = Counts(x.As(DataType::kInt64).MergeAxes(0, x.axis(-1)));
  if (mode == "IDF") counts = Minimum(counts, 1);
  if (mode != "TF" && !weights.empty()) {
    counts = counts * Array(op, op.builder().Const(Tensor::FromFloats(
                                    DataType::kFloat, {std::ssize(weights)}, weights)));
  }
  const Expr width = Expr(*std::ranges::max_element(places)) + 1;
  return Apply("ScatterElements",
               {counts.Like(0).BroadcastTo({counts.dim(0), width}),
                Sizes(op, ToDims(places)).BroadcastTo(counts.dims()), counts},
               {{"axis", 1}, {"reduction", "add"}})
      .SplitAxis(0, x.dims(0, x.axis(-1)));
}

std::vector<OpDef> NgramOps() {
  return {{.name = "TfIdfVectorizer",
           .doc = "Counts, and perhaps weights, the pool's n-grams in each row.",
           .inputs = {"x"},
           .attrs = {{"max_gram_length", AttrType::kInt},
                     {"max_skip_count", AttrType::kInt},
                     {"min_gram_length", AttrType::kInt},
                     {"mode", AttrType::kString},
                     {"ngram_counts", AttrType::kInts},
                     {"ngram_indexes", AttrType::kInts},
                     {"pool_int64s", AttrType::kInts},
                     {"weights", std::vector<double>()}},
           .expand = Formula(TfIdfVectorizer)}};
}

const BuiltinOps kOps(NgramOps);

}  // namespace
}  // namespace ge::composite
