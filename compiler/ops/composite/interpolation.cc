#include "compiler/ops/composite/interpolation.h"

namespace ge::composite {

Array SourceOf(Array position, Expr size, std::string_view mode) {
  if (mode == "edge") return Clamp(position, 0, size - 1);
  if (mode == "wrap") return position % Max(size, 1);
  const Expr period = mode == "reflect" ? (2 * size) - 2 : 2 * size;
  const Array phase = position % Max(period, 1);
  return Minimum(phase, (mode == "reflect" ? period : period - 1) - phase);
}

Array InterpolationKernel::operator()(Array distance) const {
  const Array d = Abs(distance);
  if (!cubic) return Maximum(1 - d, 0);
  const double a = cubic_coefficient;
  const Array near = (d * (a + 2) - (a + 3)) * d * d + 1;
  const Array far = (((d - 5) * d + 8) * d - 4) * a;
  return Where(d <= 1, near, Where(d < 2, far, 0));
}

Taps Taps::Reshape(const Dims& points) const {
  const Dims dims = Joined({index.dim(0)}, points);
  return {index.Reshape(dims), weight.Reshape(dims)};
}

Taps TapsAround(Array point, const InterpolationKernel& kernel) {
  const Array below = Floor(point);
  const Array offset =
      (Iota(point.op(), 2 * kernel.radius(), point.dtype()) + (1 - kernel.radius()))
          .Along(0, point.rank() + 1);
  return {below + offset, kernel(point - below - offset)};
}

Taps Bounded(Taps taps, Expr size, std::string_view mode) {
  const Array index = taps.index.As(DataType::kInt64);
  if (mode != "zeros") return {SourceOf(index, size, mode), taps.weight};
  return {SourceOf(index, size, "edge"),
          Where((taps.index < 0) | (taps.index >= size), 0, taps.weight)};
}

Taps Combined(const Taps& outer, const Taps& inner, Expr size) {
  if (!outer.index) return inner;
  return {(outer.index.Unsqueeze(1) * size + inner.index).MergeAxes(0, 2),
          (outer.weight.Unsqueeze(1) * inner.weight).MergeAxes(0, 2)};
}

Array Sampled(Array x, int64_t axis, const Taps& taps, bool maximum) {
  return Apply("WeightedGather", {x, taps.index, x.Like(taps.weight)},
               {{"axis", axis}, {"maximum", maximum}});
}

}  // namespace ge::composite
