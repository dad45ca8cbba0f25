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

Taps TapsAround(Array point, const InterpolationKernel& kernel) {
  const Array below = Floor(point);
  const Array index = below.As(DataType::kInt64);
  const Array fraction = point - below;
  Taps taps;
  for (int64_t offset = 1 - kernel.radius(); offset <= kernel.radius(); ++offset) {
    taps.push_back({index + offset, kernel(fraction - offset)});
  }
  return taps;
}

Array IsInside(Array index, Expr size) { return (index >= 0) & (index < size); }

Taps Bounded(Taps taps, Expr size, std::string_view mode) {
  for (Tap& tap : taps) {
    if (mode == "zeros") tap.weight = Where(IsInside(tap.index, size), tap.weight, 0);
    tap.index = SourceOf(tap.index, size, mode == "zeros" ? "edge" : mode);
  }
  return taps;
}

Taps Combined(const Taps& outer, const Taps& inner, Expr size) {
  if (outer.empty()) return inner;
  Taps taps;
  for (const Tap& a : outer) {
    for (const Tap& b : inner) taps.push_back({a.index * size + b.index, a.weight * b.weight});
  }
  return taps;
}

}  // namespace ge::composite
