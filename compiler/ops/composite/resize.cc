// Resize, one axis after the other. The nearest element is found exactly, and in integers wherever
// the scale is a known fraction. Other coordinates are float32, as in the frameworks.
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include "compiler/ops/composite/interpolation.h"
#include "compiler/ops/formula.h"
#include "compiler/ops/settled_sizes.h"

namespace ge::composite {
namespace {

struct Fraction {
  Expr numerator;
  Expr denominator;
};

struct ResizedAxis {
  int64_t axis;
  Expr from;
  Expr to;
  Array scale;
  std::optional<Fraction> exact_scale;
  bool unit_scale = false;  // It is known to be 1.
  bool shrinks = false;     // Its scale is known to be less.
  Array roi_start;
  Array roi_end;
};

std::string_view Mapping(const Expansion& op) {
  return Choice(op, "coordinate_transformation_mode",
                {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                 "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

bool Crops(const Expansion& op) { return Mapping(op) == "tf_crop_and_resize"; }

Array AsFloat(Expansion& op, Expr size) { return Scalar(op, DataType::kFloat, size); }

constexpr int64_t kDenominator = 1024;

std::optional<Fraction> AsShortFraction(std::optional<double> scale) {
  const double numerator = scale.value_or(0) * kDenominator;
  if (!(numerator > 0) || *scale >= kDenominator || numerator != std::floor(numerator))
    return std::nullopt;
  return Fraction{static_cast<int64_t>(numerator), kDenominator};
}

// Where it can, this gives an expression, so that the size needs no step at run time.
Expr ScaledSize(const ResizedAxis& axis, std::optional<double> known) {
  constexpr double kLargestKnownScale = 1024;
  if (const std::optional<Fraction>& scale = axis.exact_scale)
    return FloorDiv(axis.from * scale->numerator, scale->denominator);
  const std::optional<int64_t> from = axis.from.constant();
  if (from && known && *known > 0 && *known < kLargestKnownScale)
    return static_cast<int64_t>(static_cast<float>(*from) * static_cast<float>(*known));
  return Floor(axis.scale * axis.from).ReadInt();
}

void ApplyScales(std::vector<ResizedAxis>& axes, Array scales) {
  const Tensor* constant = scales.value()->constant();
  for (size_t i = 0; i < axes.size(); ++i) {
    const std::optional<double> known =
        constant != nullptr ? std::optional(constant->ToFloats()[i]) : std::nullopt;
    axes[i].scale = scales.As(DataType::kFloat).At(0, static_cast<int64_t>(i));
    axes[i].exact_scale = AsShortFraction(known);
    axes[i].unit_scale = known == 1.0;
    axes[i].shrinks = known.value_or(1) < 1;
    axes[i].to = axes[i].unit_scale ? axes[i].from : ScaledSize(axes[i], known);
  }
}

// The least or the greatest of the axes' scales.
Fraction CommonScale(const std::vector<ResizedAxis>& axes, bool takes_least) {
  Fraction common = {axes[0].to, axes[0].from};
  for (const ResizedAxis& axis : std::span(axes).subspan(1)) {
    const Expr is_less = Less(axis.to * common.denominator, common.numerator * axis.from);
    const Expr wins = takes_least ? is_less : Not(is_less);
    common = {Select(wins, axis.to, common.numerator), Select(wins, axis.from, common.denominator)};
  }
  return common;
}

void ApplySizes(std::vector<ResizedAxis>& axes, Expansion& op) {
  const std::string_view policy =
      Choice(op, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const Dims sizes = ReadList(op, 3, axes.size());
  for (size_t i = 0; i < axes.size(); ++i) axes[i].to = sizes[i];
  const std::optional<Fraction> common =
      policy == "stretch" ? std::nullopt : std::optional(CommonScale(axes, policy == "not_larger"));
  for (ResizedAxis& axis : axes) {
    const auto [up, down] = common.value_or(Fraction{axis.to, axis.from});
    axis.exact_scale = {up, down};
    axis.scale = AsFloat(op, up) / down;
    axis.unit_scale = !common && up == down;
    if (common) axis.to = FloorDiv((2 * up * axis.from) + down, Max(2 * down, 1));
  }
}

std::vector<ResizedAxis> ResizedAxes(Array x, Array roi, Array scales, Array sizes) {
  Expansion& op = x.op();
  const auto& listed = op.attr<Ints>("axes");
  std::vector<ResizedAxis> axes;
  for (const size_t axis : op.Axes(listed.empty() ? AxesBetween(0, x.rank()) : listed, x.rank())) {
    axes.push_back({.axis = static_cast<int64_t>(axis), .from = x.dims()[axis]});
  }
  const auto count = std::ssize(axes);
  const auto given = [](Array input) { return input && input.count() != 0; };
  if (given(scales) && given(sizes) && HasOpenLength(sizes.value())) {
    scales.fixed_dim(0);  // Only one of the two may be open, and that one is then empty.
    sizes = WithSize(sizes, 0, 0, "sizes");
  }
  Array& target = given(sizes) ? sizes : scales;
  if (given(target) && target.rank() == 1)
    target = WithSize(target, 0, count, given(sizes) ? "sizes" : "scales");
  if (!given(target) || target.rank() != 1 || target.dim(0) != count) {
    op.Fail(Code::kShapeMismatch, "it needs {} scales or {} sizes", count, count);
  }
  if (given(sizes)) {
    ApplySizes(axes, op);
  } else {
    ApplyScales(axes, scales);
  }
  for (int64_t i = 0; i < count && Crops(op); ++i) {
    axes[i].roi_start = given(roi) ? roi.As(DataType::kFloat).At(0, i) : AsFloat(op, 0);
    axes[i].roi_end = given(roi) ? roi.As(DataType::kFloat).At(0, count + i) : AsFloat(op, 1);
  }
  return axes;
}

// Output element i lies at (i + before / 2) / scale + after / 2, unless corners or a region rule.
struct Shifts {
  Expr before;
  Expr after;
};

Shifts ShiftsOf(const Expansion& op, const ResizedAxis& axis) {
  const std::string_view mapping = Mapping(op);
  if (mapping == "asymmetric") return {0, 0};
  if (mapping == "tf_half_pixel_for_nn") return {1, 0};
  if (mapping == "half_pixel_symmetric") return {1 - axis.to, axis.from - 1};
  const Expr shift = mapping == "half_pixel" ? Expr(1) : Select(Equal(axis.to, 1), 0, 1);
  return {shift, 0 - shift};
}

Array PlusHalves(Array x, Expr halves) {
  return halves == 0 ? x : x + Scalar(x.op(), x.dtype(), halves) / 2;
}

// Where in the input each output element lies.
Array Coordinates(Expansion& op, const ResizedAxis& axis) {
  const Array index = Iota(op, axis.to, DataType::kFloat);
  const Expr last = axis.from - 1;
  const Expr steps = Max(axis.to - 1, 1);
  if (Mapping(op) == "align_corners") return index * last / steps;
  if (Crops(op)) {
    const Array single = Scalar(op, DataType::kBool, Equal(axis.to, 1));
    const Array length = (axis.roi_end - axis.roi_start) * last;
    return axis.roi_start * last + Where(single, length / 2, index * length / steps);
  }
  const auto [before, after] = ShiftsOf(op, axis);
  return PlusHalves(PlusHalves(index, before) / axis.scale, after);
}

// Output element i lies at (i * step + start) / unit.
struct ExactCoordinates {
  Expr step;
  Expr start;
  Expr unit;
};

std::optional<ExactCoordinates> FindExactCoordinates(const Expansion& op, const ResizedAxis& axis) {
  if (Mapping(op) == "align_corners") return {{axis.from - 1, 0, axis.to - 1}};
  if (!axis.exact_scale) return std::nullopt;
  const auto [up, down] = *axis.exact_scale;
  const auto [before, after] = ShiftsOf(op, axis);
  return {{2 * down, (before * down) + (after * up), 2 * up}};
}

// The reciprocal of the fraction that a float32 scale stands for. Its denominator is the least one
// up to 1,024, or the axis's length. If there is none, the scale stands for itself.
Array MeantStep(const ResizedAxis& axis) {
  constexpr double kNone = 0x1p64;
  const auto or_else = [&](Array tried, auto otherwise) {
    const Array fraction = Round(tried * axis.scale.As(tried.dtype())) / tried;
    return Where(Equals(fraction.As(DataType::kFloat), axis.scale), tried, otherwise);
  };
  Expansion& op = axis.scale.op();
  const Array least =
      -(-or_else(Iota(op, kDenominator, DataType::kFloat) + 1, kNone)).Amax({0}).Scalar();
  const Array denominator = Minimum(least.As(DataType::kDouble),
                                    or_else(Scalar(op, DataType::kDouble, axis.from), kNone));
  return denominator / Round(denominator * axis.scale.As(DataType::kDouble));
}

// As in ONNX Runtime, a float32 so near to the middle of two elements is a tie.
constexpr double kTie = 1e-6;

// Each point plus so many halves, rounded down or up.
Array Rounded(Array point, int64_t halves, bool up) {
  if (halves == 0) return (up ? Ceil(point) : Floor(point)).As(DataType::kInt64);
  const Array beyond = point - Floor(point) - 0.5;
  return Floor(point).As(DataType::kInt64) +
         (up ? beyond > kTie : beyond >= -kTie).As(DataType::kInt64);
}

// A scale such as 0.6 has two readings: the float32 that the file holds, and the 3/5 that was
// meant. Models were tested with points in float32, so those hold, but only between the two.
Array RoundedByScale(const ResizedAxis& axis, int64_t halves, bool up) {
  Expansion& op = axis.scale.op();
  const auto wide = [&](Expr size) { return Scalar(op, DataType::kDouble, size); };
  const auto [before, after] = ShiftsOf(op, axis);
  const Array index = PlusHalves(Iota(op, axis.to, DataType::kDouble), before);
  const Array stored = wide(1) / axis.scale.As(DataType::kDouble), meant = MeantStep(axis);
  Array least = index * Minimum(stored, meant), most = index * Maximum(stored, meant);
  const bool has_signs = before.bounds().min < 0;
  if (has_signs) std::tie(least, most) = std::pair(Minimum(least, most), Maximum(least, most));
  Array point = (index.As(DataType::kFloat) / axis.scale).As(DataType::kDouble);
  if (halves != 0) point = point + (up ? -kTie : kTie);
  // More than float64's roundings, so a tie falls to its side. The cast then rounds down, and
  // takes what lies just below 0 to 0.
  const Array margin = wide(axis.from + 2) * 0x1p-50;
  const Array offset = wide(after + halves) / 2 + (up ? wide(1) - margin : margin);
  point = Minimum(Maximum(point, least), most) + offset;
  return Minimum(has_signs ? Maximum(point, 0) : point, wide(axis.from - 1)).As(DataType::kInt64);
}

// The index of each output element's source.
Array Nearest(Expansion& op, const ResizedAxis& axis) {
  const std::string_view mode =
      Choice(op, "nearest_mode",
             {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "ceil_if_shrinking"});
  const std::optional<ExactCoordinates> exact = FindExactCoordinates(op, axis);
  const auto rounded = [&](int64_t halves, bool up) {
    if (Crops(op)) return SourceOf(Rounded(Coordinates(op, axis), halves, up), axis.from, "edge");
    if (!exact) return RoundedByScale(axis, halves, up);
    // Below 0 this rounds the wrong way, but all of those read the first element.
    const Expr unit = Max(exact->unit, 1);
    const Expr start = (2 * exact->start) + (halves * unit) + (up ? (2 * unit) - 1 : 0);
    return SourceOf((Iota(op, axis.to) * (2 * exact->step) + start) / (2 * unit), axis.from,
                    "edge");
  };
  if (mode == "round_prefer_floor") return rounded(-1, true);
  if (mode == "round_prefer_ceil") return rounded(1, false);
  if (mode != "ceil_if_shrinking") return rounded(0, mode == "ceil");
  return Where(axis.scale < 1, rounded(0, true), rounded(0, false));
}

// Shrinking stretches the kernel, so the number of taps depends on the scale.
Taps AntialiasedTaps(Array point, const ResizedAxis& axis, const InterpolationKernel& kernel) {
  const Array shrink = Minimum(axis.scale, 1);
  const Expr reach = Max(Ceil(kernel.radius() / shrink).ReadInt(), 1);
  const Array place =
      Floor(point) + (Iota(point.op(), 2 * reach, DataType::kFloat) + (1 - reach)).Unsqueeze(1);
  return {place, kernel((place - point) * shrink)};
}

Array Interpolated(Array x, Array point, const ResizedAxis& axis,
                   const InterpolationKernel& kernel) {
  const bool excludes = Flag(x.op(), "exclude_outside"), antialias = Flag(x.op(), "antialias");
  Taps taps = Bounded(antialias ? AntialiasedTaps(point, axis, kernel) : TapsAround(point, kernel),
                      axis.from, excludes ? "zeros" : "edge");
  taps.weight = x.Like(taps.weight);
  if (excludes || antialias) taps.weight = taps.weight / taps.weight.Sum({0});
  Dims points(x.rank(), 1);
  points[axis.axis] = axis.to;
  return Sampled(x, axis.axis, taps.Reshape(points));
}

// The last axis is the slowest to gather along, so its turn is when x is smallest. A photo of any
// size that is brought to a fixed one usually shrinks.
std::vector<ResizedAxis> InOrderOfWork(std::vector<ResizedAxis> axes) {
  const bool shrinks = std::ranges::any_of(axes, [](const ResizedAxis& axis) {
    return axis.shrinks || (axis.to.is_constant() && axis.to.bounds().max < axis.from.bounds().max);
  });
  if (!shrinks) std::ranges::reverse(axes);
  return axes;
}

Array Resize(Expansion& op, Array input, Array roi, Array scales, Array sizes) {
  const std::string_view mode = Choice(op, "mode", {"nearest", "linear", "cubic"});
  const InterpolationKernel kernel = {mode == "cubic", Float(op, "cubic_coeff_a")};
  Array x = mode == "nearest" ? input : input.AsFloats();
  Array outside = Scalar(op, DataType::kBool, 0);
  for (const ResizedAxis& axis : InOrderOfWork(ResizedAxes(input, roi, scales, sizes))) {
    if (axis.unit_scale && !Crops(op)) continue;
    const Array point = Coordinates(op, axis);
    if (mode == "nearest") {
      x = x.Gather(axis.axis, Nearest(op, axis));
    } else {
      x = Interpolated(x, point, axis, kernel);
    }
    if (Crops(op))
      outside = outside | ((point < 0) | (point > axis.from - 1)).Along(axis.axis, x.rank());
  }
  if (Crops(op)) x = Where(outside, Float(op, "extrapolation_value"), x);
  return mode == "nearest" ? x : x.Saturated(input.dtype());
}

std::vector<OpDef> ResizeOps() {
  return {{.name = "Resize",
           .doc = "Resamples x by the scales, or to the sizes, as in ONNX.",
           .inputs = {"x", "roi?", "scales?", "sizes?"},
           .attrs = {{"coordinate_transformation_mode", "half_pixel"},
                     {"cubic_coeff_a", -0.75},
                     {"exclude_outside", 0},
                     {"extrapolation_value", 0.0},
                     {"mode", "nearest"},
                     {"nearest_mode", "round_prefer_floor"},
                     {"antialias", 0},
                     {"axes", Ints()},
                     {"keep_aspect_ratio_policy", "stretch"}},
           .expand = Formula(Resize)}};
}

const BuiltinOps kOps(ResizeOps);

}  // namespace
}  // namespace ge::composite
