// Ops that bring parts of a tensor to a mean of 0 or a size of 1.
#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

struct Moments {
  Array mean;
  Array variance;
};

Moments MomentsOver(Array x, const Ints& axes) {
  const Array mean = x.Mean(axes);
  const Array centred = x - mean;
  return {mean, (centred * centred).Mean(axes)};
}

// Over the axes from `first` on. Weights that are the same for each row go into the core op.
Array Normalize(Array x, int64_t first, Array scale, Array shift, bool center) {
  Expansion& op = x.op();
  const Dims row = x.dims(first, x.rank());
  const auto fits = [&](Array weight) { return !weight || weight.rank() <= std::ssize(row); };
  const bool inside = fits(scale) && fits(shift);
  const auto vector = [&](Array weight) {
    return weight && inside ? x.Like(weight).BroadcastTo(row).Flatten() : Array();
  };
  Array y = Apply("Normalize", {x.MergeAxes(first, x.rank()), vector(scale), vector(shift)},
                  {{"epsilon", Float(op, "epsilon")}, {"center", center}})
                .Reshape(x.dims());
  if (scale && !inside) y = y * x.Like(scale);
  return shift && !inside ? y + x.Like(shift) : y;
}

Array InverseRoot(Array square) { return 1 / Sqrt(square + Float(square.op(), "epsilon")); }

Arrays LayerNormFrom(Array x, int64_t axis, Array gamma, Array beta) {
  const auto [mean, variance] = MomentsOver(x, AxesBetween(x.axis(axis), x.rank()));
  return {Normalize(x, x.axis(axis), gamma, beta, true), mean, variance};
}

Arrays WithInverseDeviation(Arrays results) {
  results[2] = InverseRoot(results[2]);
  return results;
}

Arrays LayerNorm(Expansion& op, Array x, Array gamma, Array beta) {
  return LayerNormFrom(x, Int(op, "begin_norm_axis"), gamma, beta);
}

Arrays LayerNormV3(Expansion& op, Array x, Array gamma, Array beta) {
  return WithInverseDeviation(LayerNorm(op, x, gamma, beta));
}

Arrays LayerNormV4(Expansion& /*op*/, Array x, Array shape, Array gamma, Array beta) {
  return WithInverseDeviation(LayerNormFrom(x, -shape.Flatten().fixed_dim(0), gamma, beta));
}

Arrays RmsNorm(Expansion& op, Array input, Array gamma) {
  const Array x = input.Widened();
  const int64_t first = x.axis(-gamma.rank());
  const Array square = (x * x).Mean(AxesBetween(first, x.rank()));
  return {Normalize(x, first, gamma, {}, false).As(op.dtype(0)), InverseRoot(square)};
}

Array RmsNormalization(Expansion& op, Array x, Array scale) {
  return Normalize(x.Widened(), x.axis(Int(op, "axis")), scale, {}, false).As(scale.dtype());
}

Arrays BatchNorm(Expansion& op, Array input, Array scale, Array offset, Array mean,
                 Array variance) {
  const Array x = input.Widened();
  const bool last = Choice(op, "data_format", {"NHWC", "NDHWC", "NCHW", "NCDHW"}).ends_with('C');
  const int64_t channel = x.axis(last || x.rank() == 1 ? -1 : 1);
  const auto spread = [&](Array weight) { return x.Like(weight).Along(channel, x.rank()); };
  const Array unused = scale.Like(0).BroadcastTo({1});
  if (!Flag(op, "is_training")) {
    if (!mean || !variance)
      op.Fail(Code::kInvalidGraph, "it needs a mean and a variance, or is_training");
    const Array factor = spread(scale) * InverseRoot(spread(variance));
    const Array y = x * factor + (spread(offset) - spread(mean) * factor);
    return {y.As(input.dtype()), mean, variance, mean, variance, unused};
  }
  Ints others = AxesBetween(0, x.rank());
  others.erase(others.begin() + channel);
  const Moments batch = MomentsOver(x, others);
  const Array centre = scale.Like(batch.mean.Flatten());
  const Array square = scale.Like(batch.variance.Flatten());
  const Array count = x.Like(FloorDiv(x.count(), Max(x.dim(channel), 1)));
  const Array unbiased = scale.Like(batch.variance.Flatten() * (count / Maximum(count - 1, 1)));
  const double share = Float(op, "exponential_avg_factor");
  const auto running = [&](Array now, Array before) {
    return before && share != 1 ? now * share + now.Like(before) * (1 - share) : now;
  };
  const Array y = (x - batch.mean) * (spread(scale) * InverseRoot(batch.variance)) + spread(offset);
  return {y.As(input.dtype()),
          running(centre, mean),
          running(unbiased, variance),
          centre,
          square,
          unused};
}

Array GroupNormalization(Expansion& op, Array x, Array scale, Array bias) {
  const Expr groups = PositiveInt(op, "num_groups");
  const Expr width = ExactQuotient(op, x.dim(1), groups);
  const Array rows = x.Reshape({x.dim(0), groups, width * Product(x.dims(2, x.rank()))});
  // Before opset 21 there was one weight for each group.
  const auto spread = [&](Array weight) {
    return weight.RepeatEach(0, weight.dim(0) == groups ? width : 1).Along(1, x.rank());
  };
  return Normalize(rows, 2, {}, {}, true).Reshape(x.dims()) * spread(scale) + spread(bias);
}

Array InstanceNormalization(Expansion& /*op*/, Array x, Array scale, Array bias) {
  const Array y = Normalize(x, 2, {}, {}, true);
  return y * scale.Along(1, x.rank()) + bias.Along(1, x.rank());
}

Array MeanVarianceNormalization(Expansion& op, Array x) {
  const auto& axes = op.attr<Ints>("axes");
  const auto [mean, variance] = MomentsOver(x, axes.empty() ? AxesBetween(0, x.rank()) : axes);
  return (x - mean) / (Sqrt(variance) + Float(op, "epsilon"));
}

Array LpNormalization(Expansion& op, Array x) {
  const Ints axes = {Int(op, "axis")};
  const int64_t p = Int(op, "p");
  if (p != 1 && p != 2) op.Fail(Code::kUnsupported, "`p` must be 1 or 2, not {}", p);
  const Array norm = p == 1 ? Abs(x).Sum(axes) : Sqrt((x * x).Sum(axes));
  return x / Where(Equals(norm, 0), 1, norm);
}

Array Lrn(Expansion& op, Array x) {
  const int64_t size = PositiveInt(op, "size");
  // The pool runs along the channels, and takes the pixels for its own channels.
  const Array lines = (x * x).MergeAxes(2, x.rank()).Transposed();
  const Array mean = Apply("AveragePool", {lines},
                           {{"kernel_shape", Ints{size}},
                            {"pads", Ints{(size - 1) / 2, size / 2}},
                            {"count_include_pad", 1}})
                         .Transposed();
  return x /
         Pow(mean.Reshape(x.dims()) * Float(op, "alpha") + Float(op, "bias"), Float(op, "beta"));
}

std::vector<OpDef> NormalizationOps() {
  const AttrDef onnx_epsilon = {"epsilon", double{1e-5F}};
  return {
      {.name = "BatchNorm",
       .doc = "Normalises each channel, by the batch's statistics if `is_training`.",
       .inputs = {"x", "scale", "offset", "mean?", "variance?"},
       .outputs = {"y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2",
                   "reserve_space_3"},
       .attrs = {{"epsilon", 1e-4},
                 {"data_format", "NHWC"},
                 {"is_training", true},
                 {"exponential_avg_factor", 1.0}},
       .expand = Formula(BatchNorm)},
      {.name = "LayerNorm",
       .doc = "Normalises over the axes from `begin_norm_axis` on; gamma and beta broadcast.",
       .inputs = {"x", "gamma", "beta"},
       .outputs = {"y", "mean", "variance"},
       .attrs = {{"begin_norm_axis", 0}, {"begin_params_axis", 0}, {"epsilon", 1e-7}},
       .expand = Wide(LayerNorm)},
      {.name = "LayerNormV3",
       .doc = "LayerNorm that returns the inverse of the deviation.",
       .inputs = {"x", "gamma", "beta"},
       .outputs = {"y", "mean", "rstd"},
       .attrs = {{"begin_norm_axis", 0}, {"begin_params_axis", 0}, {"epsilon", 1e-5}},
       .expand = Wide(LayerNormV3)},
      {.name = "LayerNormV4",
       .doc = "LayerNormV3 over as many last axes as `normalized_shape` has sizes.",
       .inputs = {"x", "normalized_shape", "gamma?", "beta?"},
       .outputs = {"y", "mean", "rstd"},
       .attrs = {{"epsilon", 1e-5}},
       .expand = Wide(LayerNormV4)},
      {.name = "RmsNorm",
       .doc = "Divides by the root mean square over gamma's axes, and multiplies by gamma.",
       .inputs = {"x", "gamma"},
       .outputs = {"y", "rstd"},
       .attrs = {{"epsilon", 1e-6}},
       .expand = Formula(RmsNorm)},
      {.name = "RMSNormalization",
       .doc = "RmsNorm over the axes from `axis` on.",
       .inputs = {"x", "scale"},
       .attrs = {{"axis", -1}, onnx_epsilon},
       .expand = Formula(RmsNormalization)},
      {.name = "InstanceNormalization",
       .doc = "Normalises each channel of each image.",
       .inputs = {"x", "scale", "bias"},
       .attrs = {onnx_epsilon},
       .expand = Wide(InstanceNormalization)},
      {.name = "GroupNormalization",
       .doc = "Normalises each group of channels of each image.",
       .inputs = {"x", "scale", "bias"},
       .attrs = {{"num_groups", AttrType::kInt}, onnx_epsilon},
       .expand = Wide(GroupNormalization)},
      {.name = "MeanVarianceNormalization",
       .doc = "y = (x - mean) / (deviation + epsilon), over the axes.",
       .inputs = {"x"},
       .attrs = {{"axes", Ints{0, 2, 3}}, {"epsilon", double{1e-9F}}},
       .expand = Wide(MeanVarianceNormalization)},
      {.name = "LpNormalization",
       .doc = "Divides by the 1-norm or 2-norm along `axis`.",
       .inputs = {"x"},
       .attrs = {{"axis", -1}, {"p", 2}},
       .expand = Wide(LpNormalization)},
      {.name = "LRN",
       .doc = "Divides by a power of the mean square of `size` neighbouring channels.",
       .inputs = {"x"},
       .attrs = {{"size", AttrType::kInt}, {"alpha", double{1e-4F}}, {"beta", 0.75}, {"bias", 1.0}},
       .expand = Wide(Lrn)},
  };
}

const BuiltinOps kOps(NormalizationOps);

}  // namespace
}  // namespace ge::composite
