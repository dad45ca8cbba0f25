// Random tensors. Each element hashes its position with a seed: the attribute, which gives the same
// numbers on every run, or else fresh bits from the runtime.
#include <bit>
#include <numbers>
#include <utility>

#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

// The SplitMix64 generator, which can jump to any place in its sequence.
Array HashOf(Array position, Array seed) {
  const auto mixed = [](Array x, int bits) {
    return Apply("BitwiseXor", {x, Apply("BitShift", {x, bits}, {{"direction", "RIGHT"}})});
  };
  const Array start = (position + 1) * 0x9E3779B97F4A7C15U + seed;
  return mixed(mixed(mixed(start, 30) * 0xBF58476D1CE4E5B9U, 27) * 0x94D049BB133111EBU, 31);
}

// Each trip of a loop gets a seed of its own from the attribute.
Array StatedSeed(Expansion& op) {
  // In ONNX, only Dropout's is an integer.
  const auto* whole = std::get_if<int64_t>(op.node().FindAttr("seed"));
  Array seed = Scalar(op, DataType::kUint64,
                      whole != nullptr ? *whole : std::bit_cast<int64_t>(Float(op, "seed")));
  const Array trips(op, op.builder().Op("LoopTrips", {}));
  for (int64_t loop = 0; loop < *trips.dim(0).constant(); ++loop) {
    seed = HashOf(Apply("BitCast", {trips.At(0, loop)}, {{"to", DataType::kUint64}}), seed);
  }
  return seed;
}

// Strictly between 0 and 1, also as float32.
Array Uniform(Expansion& op, const Dims& dims) {
  const Array seed =
      HasAttr(op, "seed") ? StatedSeed(op) : Array(op, op.builder().Op("RandomBits", {}));
  const Array hash = HashOf(Iota(op, Product(dims), DataType::kUint64), seed);
  const Array top = Apply("BitShift", {hash, 64 - 23}, {{"direction", "RIGHT"}});
  return ((top.As(DataType::kFloat) + 0.5) * 0x1p-23).Reshape(dims);
}

Array ScaledUniform(Expansion& op, const Dims& dims) {
  return Uniform(op, dims) * (Float(op, "high") - Float(op, "low")) + Float(op, "low");
}

// Box and Muller's method.
Array ScaledNormal(Expansion& op, const Dims& dims) {
  const Array pairs = Uniform(op, Joined({2}, dims));
  const Array normal =
      Sqrt(Log(pairs.At(0, 0)) * -2) * Cos(pairs.At(0, 1) * (2 * std::numbers::pi));
  return normal * Float(op, "scale") + Float(op, "mean");
}

template <Array (*kDraw)(Expansion&, const Dims&)>
Array OfShape(Expansion& op) {
  return kDraw(op, ToDims(op.attr<Ints>("shape"))).As(DataTypeOr(op, "dtype", DataType::kFloat));
}

template <Array (*kDraw)(Expansion&, const Dims&)>
Array LikeInput(Expansion& op, Array x) {
  return kDraw(op, x.dims()).As(DataTypeOr(op, "dtype", x.dtype()));
}

Array Bernoulli(Expansion& op, Array x) {
  return (Uniform(op, x.dims()) < x.As(DataType::kFloat)).As(DataTypeOr(op, "dtype", x.dtype()));
}

// The greatest logit after adding Gumbel noise is a draw from their softmax.
Array Multinomial(Expansion& op, Array logits) {
  op.RequireRank(0, 2);
  const Array noise =
      -Log(-Log(Uniform(op, {logits.dim(0), PositiveInt(op, "sample_size"), logits.dim(1)})));
  return Apply("ArgMaxV2", {noise + noise.Like(logits).Unsqueeze(1), Sizes(op, {2})},
               {{"dtype", DataTypeOr(op, "dtype", DataType::kInt32)}});
}

Arrays TrainingDropout(Expansion& op, Array x, Array ratio, Array training_mode) {
  const Array asked = Scalar(op, DataType::kFloat, ratio ? ArrayLike(ratio.Scalar()) : 0.5);
  const Array share = Where(training_mode.Scalar(), asked, 0);
  op.Require(NotEqual(((share >= 0) & (share < 1)).ReadInt(), 0),
             "its ratio must be at least 0 and less than 1");
  const Array kept = Uniform(op, x.dims()) >= share;
  return {Where(kept, x / (1 - x.Like(share)), 0), kept};
}

OpDef Random(const char* name, const char* doc, std::vector<PortDef> inputs,
             std::vector<AttrDef> attrs, Expand expand) {
  attrs.push_back(AttrDef::Optional("dtype", AttrType::kDataType));
  attrs.push_back(AttrDef::Optional("seed", AttrType::kFloat));
  return {.name = name,
          .doc = doc,
          .inputs = std::move(inputs),
          .attrs = std::move(attrs),
          .has_side_effects = true,
          .expand = std::move(expand)};
}

std::vector<OpDef> RandomOps() {
  const AttrDef shape = {"shape", AttrType::kInts};
  return {
      Random("RandomUniform", "Numbers spread evenly from `low` to `high`.", {},
             {shape, {"high", 1.0}, {"low", 0.0}}, Formula(OfShape<ScaledUniform>)),
      Random("RandomUniformLike", "RandomUniform in the shape of x.", {"x"},
             {{"high", 1.0}, {"low", 0.0}}, Formula(LikeInput<ScaledUniform>)),
      Random("RandomNormal", "Numbers from a normal distribution.", {},
             {shape, {"mean", 0.0}, {"scale", 1.0}}, Formula(OfShape<ScaledNormal>)),
      Random("RandomNormalLike", "RandomNormal in the shape of x.", {"x"},
             {{"mean", 0.0}, {"scale", 1.0}}, Formula(LikeInput<ScaledNormal>)),
      Random("Bernoulli", "1 with the probability x, else 0.", {"x"}, {}, Formula(Bernoulli)),
      Random("Multinomial", "Draws classes for each row of logits.", {"x"}, {{"sample_size", 1}},
             Formula(Multinomial)),
      {.name = "TrainingDropout",
       .doc = "In `training_mode`, zeroes a random share `ratio` of x, and scales up the rest.",
       .inputs = {"x", "ratio?", "training_mode"},
       .outputs = {"y", "mask"},
       .attrs = {AttrDef::Optional("seed", AttrType::kInt)},
       .has_side_effects = true,
       .expand = Wide(TrainingDropout)},
  };
}

const BuiltinOps kOps(RandomOps);

}  // namespace
}  // namespace ge::composite
