// Ops that read images at points or in boxes that another input gives.
#include "compiler/ops/composite/interpolation.h"
#include "compiler/ops/composite/loops.h"
#include "compiler/ops/core/window.h"
#include "compiler/ops/formula.h"
#include "compiler/ops/settled_sizes.h"

namespace ge::composite {
namespace {

// [batch, pixels, channels], and so in memory too.
Array ChannelsLast(Array x) { return Apply("Contiguous", {x.MergeAxes(2, x.rank()).Transposed()}); }

Taps NearestTap(Array point) {
  const Array index = Round(point).Unsqueeze(0);
  return {index, point.Like(1).BroadcastTo(index.dims())};
}

Array GridSample(Expansion& op, Array x, Array grid) {
  op.RequireRank(1, x.rank());
  const int64_t count = std::ssize(x.dims(2, x.rank()));
  op.Require(Equal(grid.dim(-1), count), "its grid has {} coordinates for {} axes",
             {grid.dim(-1), count});
  const bool corners = Flag(op, "align_corners");
  const std::string_view mode = Choice(op, "mode", {"linear", "nearest", "cubic"});
  std::string_view border = Choice(op, "padding_mode", {"zeros", "border", "reflection"});
  if (border != "zeros") border = border == "border" ? "edge" : corners ? "reflect" : "symmetric";

  const Array points = grid.Widened().MergeAxes(1, count + 1).Unsqueeze(1);
  Taps taps;
  for (int64_t i = 0; i < count; ++i) {
    const Expr size = x.dim(2 + i);
    const Array shifted = points.At(-1, count - 1 - i) + 1;
    Array point = corners ? shifted / 2 * (size - 1) : (shifted * size - 1) / 2;
    // From there on all taps read the edge, and an infinite point would have no weights.
    if (border == "edge") point = Clamp(point, -2, size + 1);
    const Taps along =
        mode == "nearest" ? NearestTap(point) : TapsAround(point, {.cubic = mode == "cubic"});
    taps = Combined(taps, Bounded(along, size, border), size);
  }
  return Sampled(x.AsFloats().MergeAxes(2, x.rank()), 2, taps)
      .SplitAxis(2, grid.dims(1, count + 1))
      .As(x.dtype());
}

Array AffineGrid(Expansion& op, Array theta) {
  const Dims size =
      HasOpenLength(op.input(1)) ? ReadList(op, 1, theta.fixed_dim(1) + 2) : op.ReadInts(1);
  const int64_t count = std::ssize(size) - 2;
  if (count < 1)
    op.Fail(Code::kShapeMismatch, "its size must have a batch, channels and spatial axes");
  const Array rows =
      theta.Reshape(Joined(Joined({theta.dim(0)}, Dims(count, 1)), {count, count + 1}));
  Array grid = rows.At(-1, count);
  for (int64_t i = 0; i < count; ++i) {
    const Expr length = size[2 + i];
    const Array twice = Iota(op, length, theta.dtype()) * 2;
    const Array place =
        (Flag(op, "align_corners") ? twice / Max(length - 1, 1) : (twice + 1) / length) - 1;
    grid = grid + place.Along(1 + i, count + 2) * rows.At(-1, count - 1 - i);
  }
  return grid;
}

Array DeformConv(Expansion& op, Array x, Array filter, Array offset, Array bias, Array mask) {
  op.RequireRank(1, x.rank());
  const int64_t count = std::ssize(x.dims(2, x.rank()));
  const Expr batch = x.dim(0);
  const Expr offset_groups = PositiveInt(op, "offset_group");
  const Expr groups = PositiveInt(op, "group");
  const std::vector<WindowAxis> windows = WindowGeometry(op.node());
  const Dims kernel = filter.dims(2, x.rank());
  Dims positions;
  for (const WindowAxis& window : windows) positions.push_back(window.output);
  // With the channels last, each tap is a contiguous row, and so is each window of the product.
  const Dims flat = {batch, offset_groups, Product(kernel), Product(positions)};
  const Array shifts =
      offset.Reshape(Joined(Joined(Joined({batch, offset_groups}, kernel), {count}), positions));
  const auto by_position = [&](Array a) {
    return a.Reshape(flat).Transposed().MergeAxes(2, 4).Unsqueeze(3);
  };
  Taps taps;
  for (int64_t i = 0; i < count; ++i) {
    const WindowAxis& window = windows[i];
    const Array place =
        (Iota(op, window.kernel) * window.dilation).Along(i, 2 * count) +
        (Iota(op, window.output) * window.stride - window.pad_before).Along(i, count);
    const Array point = by_position(shifts.At(2 + count, i) + x.Like(place));
    taps = Combined(taps, Bounded(TapsAround(point, {}), window.input, "zeros"), window.input);
  }
  if (mask) taps.weight = taps.weight * by_position(mask);
  const Array images =
      ChannelsLast(x)
          .SplitAxis(2, {offset_groups, ExactQuotient(op, x.dim(1), offset_groups)})
          .MoveAxis(2, 1);
  const Array columns =
      Sampled(images, 2, taps)
          .MoveAxis(1, 2)
          .Reshape({batch, Product(positions), Product(kernel), groups, filter.dim(1)})
          .MoveAxis(3, 1)
          .MergeAxes(3, 5);
  const Array matrices = filter.MergeAxes(2, filter.rank())
                             .SplitAxis(0, {groups, ExactQuotient(op, filter.dim(0), groups)})
                             .Transpose({0, 3, 2, 1})
                             .MergeAxes(1, 3);
  const Array y =
      MatMul(columns, matrices).Transposed().Reshape(Joined({batch, filter.dim(0)}, positions));
  return bias ? y + bias.Along(1, y.rank()) : y;
}

// [boxes, bins] along one side of the boxes. The taps are those of all samples in a bin.
Taps RoiTaps(Array start, Array end, Expr bins, Expr size, bool average) {
  Expansion& op = start.op();
  const bool half_pixel = Choice(op, "coordinate_transformation_mode",
                                 {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Array bin = (half_pixel ? end - start : Maximum(end - start, 1)) / bins;
  const Expr asked =
      Int(op, "sampling_ratio") > 0 ? Int(op, "sampling_ratio") : Ceil(bin).ReadInt();
  const Expr samples = Max(asked, 1);
  const Array point = (half_pixel ? start - 0.5 : start) + Iota(op, bins, bin.dtype()) * bin +
                      (Iota(op, samples, bin.dtype()) + 0.5).Along(0, 3) * bin / samples;
  const Array counts =
      (point >= -1) & (point <= size) & Scalar(op, DataType::kBool, Less(0, asked));
  // At the border ONNX puts all the weight on one tap, which the maximum can tell.
  const Taps taps = Bounded(TapsAround(Clamp(point, 0, size - 1), {}), size, "edge");
  const Array weight = Where(counts, average ? taps.weight / samples : taps.weight, 0);
  return {taps.index.MergeAxes(0, 2), weight.MergeAxes(0, 2)};
}

// The taps of rows and of columns, [boxes, bins] each, in those of the images [batch, height,
// width, channels]. Gives [boxes, rows, columns, channels].
Array SampledBins(Array images, Array batch_indices, Taps rows, const Taps& columns, bool maximum) {
  const Expr boxes = batch_indices.dim(0), down = rows.index.dim(2), across = columns.index.dim(2);
  rows.index = batch_indices.Unsqueeze(1) * images.dim(1) + rows.index;
  const Taps taps =
      Combined(rows.Reshape({boxes, down, 1}), columns.Reshape({boxes, 1, across}), images.dim(2));
  return Sampled(images.MergeAxes(0, 3), 0, taps.Reshape({boxes * down * across, 1}), maximum)
      .SplitAxis(0, {boxes, down, across});
}

Array AlignedRois(Array images, Array rois, Array batch_indices) {
  const Expansion& op = images.op();
  const Array boxes = rois * Float(op, "spatial_scale");
  const bool average = Choice(op, "mode", {"avg", "max"}) == "avg";
  const auto side = [&](int64_t start, const char* bins, Expr size) {
    return RoiTaps(boxes.Slice(1, start, 1), boxes.Slice(1, start + 2, 1), PositiveInt(op, bins),
                   size, average);
  };
  const Taps rows = side(1, "output_height", images.dim(1));
  return SampledBins(images, batch_indices, rows, side(0, "output_width", images.dim(2)), !average);
}

Array RoiAlignStep(Expansion& /*op*/, Array trip, Array images, Array rois, Array batch_indices) {
  const Array one = trip.Reshape({1});
  return AlignedRois(images, rois.Gather(0, one), batch_indices.Gather(0, one)).Without({0});
}

// Without a ratio each box has its own number of taps. With one, those of all boxes may take little
// memory, or no more than the results.
bool AlignsAtOnce(const Expansion& op, Expr boxes, Expr channels) {
  constexpr double kTapBytes = sizeof(int64_t) + sizeof(float), kLittle = 16 << 20;
  const auto number = [](int64_t value) { return static_cast<double>(value); };
  const double ratio = number(Int(op, "sampling_ratio"));
  const double bin_bytes = 4 * ratio * ratio * kTapBytes;
  const double bins = number(boxes.bounds().max) * number(Int(op, "output_height")) *
                      number(Int(op, "output_width"));
  return ratio > 0 && (bin_bytes <= number(channels.bounds().min) * sizeof(float) ||
                       bins * bin_bytes <= kLittle);
}

Array RoiAlign(Expansion& op, Array x, Array rois, Array batch_indices) {
  op.RequireRank(0, 4);
  op.RequireRank(1, 2);
  op.RequireRank(2, 1);
  op.Require(Equal(rois.dim(0), batch_indices.dim(0)), "it has {} boxes but {} batch indices",
             {rois.dim(0), batch_indices.dim(0)});
  const Array images = ChannelsLast(x).SplitAxis(1, x.dims(2, 4));
  const Array which = batch_indices.As(DataType::kInt64);
  return (AlignsAtOnce(op, rois.dim(0), x.dim(1))
              ? AlignedRois(images, rois, which)
              : Repeat(op, rois.dim(0), "RoiAlignStep", {}, {images, rois, which})[0])
      .MoveAxis(3, 1);
}

// [boxes, bins] each. Along one side, a bin holds the pixels from `first` up to `end`.
struct Bins {
  Array first;
  Array end;
};

Bins BinsBetween(Array first, Array last, Expr bins, Expr size) {
  const Array bin = Maximum(last - first + 1, 1) / bins;
  const Array index = Iota(first.op(), bins, first.dtype());
  const auto inside = [&](Array place) {
    return Clamp((place + first).As(DataType::kInt64), 0, size);
  };
  return {inside(Floor(index * bin)), inside(Ceil((index + 1) * bin))};
}

// A bin that is narrower than the box's widest repeats its last pixel.
Array MaxRoiPoolStep(Expansion& op, Array trip, Array images, Array batch_indices, Array top,
                     Array bottom, Array left, Array right) {
  const Array one = trip.Reshape({1});
  const auto side = [&](Array firsts, Array ends) -> Taps {
    const Array first = firsts.Gather(0, one), end = ends.Gather(0, one);
    const Expr taps = Max((end - first).Amax({1}).ReadInt(), 1);
    const Array index = Maximum(Minimum(first + Iota(op, taps).Along(0, 3), end - 1), 0);
    return {index, images.Like(1).BroadcastTo(index.dims())};
  };
  const Taps rows = side(top, bottom);
  return SampledBins(images, batch_indices.Gather(0, one), rows, side(left, right), true)
      .Without({0});
}

Array MaxRoiPool(Expansion& op, Array x, Array rois) {
  op.RequireRank(0, 4);
  op.RequireRank(1, 2);
  const auto& bins = op.attr<Ints>("pooled_shape");
  if (bins.size() != 2)
    op.Fail(Code::kShapeMismatch, "its pooled_shape must be a height and a width");
  const Array scaled = rois * Float(op, "spatial_scale");
  const Array boxes = Apply("Sign", {scaled}) * Floor(Abs(scaled) + 0.5);
  const Bins rows = BinsBetween(boxes.Slice(1, 2, 1), boxes.Slice(1, 4, 1), bins[0], x.dim(2));
  const Bins columns = BinsBetween(boxes.Slice(1, 1, 1), boxes.Slice(1, 3, 1), bins[1], x.dim(3));
  const Array y =
      Repeat(op, rois.dim(0), "MaxRoiPoolStep", {},
             {ChannelsLast(x).SplitAxis(1, x.dims(2, 4)), rois.At(1, 0).As(DataType::kInt64),
              rows.first, rows.end, columns.first, columns.end})[0];
  const Array empty =
      (rows.end <= rows.first).Unsqueeze(2) | (columns.end <= columns.first).Unsqueeze(1);
  return Where(empty.Unsqueeze(3) | Equals(y, -kInfinity), 0, y).MoveAxis(3, 1);
}

std::vector<OpDef> SamplingOps() {
  const std::vector<AttrDef> align = {{"coordinate_transformation_mode", "half_pixel"},
                                      {"mode", "avg"},
                                      {"output_height", 1},
                                      {"output_width", 1},
                                      {"sampling_ratio", 0},
                                      {"spatial_scale", 1.0}};
  return {
      {.name = "GridSample",
       .doc = "Reads x at the grid's points, whose coordinates run from -1 to 1.",
       .inputs = {"x", "grid"},
       .attrs = {{"align_corners", 0}, {"mode", "linear"}, {"padding_mode", "zeros"}},
       .expand = Formula(GridSample)},
      {.name = "AffineGrid",
       .doc = "The grid for GridSample that applies an affine map.",
       .inputs = {"theta", "size"},
       .attrs = {{"align_corners", 0}},
       .expand = Wide(AffineGrid)},
      {.name = "DeformConv",
       .doc = "Conv whose taps are moved by the offsets.",
       .inputs = {"x", "filter", "offset", "bias?", "mask?"},
       .attrs = WindowAttrs({{"group", 1}, {"offset_group", 1}}),
       .expand = Wide(DeformConv)},
      {.name = "RoiAlign",
       .doc = "Resamples each box to a fixed size.",
       .inputs = {"x", "rois", "batch_indices"},
       .attrs = align,
       .expand = Wide(RoiAlign)},
      {.name = "RoiAlignStep",
       .doc = "One box of RoiAlign.",
       .inputs = {"trip", "images", "rois", "batch_indices"},
       .attrs = align,
       .internal = true,
       .expand = Formula(RoiAlignStep)},
      {.name = "MaxRoiPool",
       .doc = "The greatest element in each bin of each box.",
       .inputs = {"x", "rois"},
       .attrs = {{"pooled_shape", AttrType::kInts}, {"spatial_scale", 1.0}},
       .expand = Wide(MaxRoiPool)},
      {.name = "MaxRoiPoolStep",
       .doc = "One box of MaxRoiPool.",
       .inputs = {"trip", "images", "batch_indices", "top", "bottom", "left", "right"},
       .internal = true,
       .expand = Formula(MaxRoiPoolStep)},
  };
}

const BuiltinOps kOps(SamplingOps);

}  // namespace
}  // namespace ge::composite
