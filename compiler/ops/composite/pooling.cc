// Pools that come down to the two core ones.
#include <algorithm>

#include "compiler/ops/composite/image_layout.h"
#include "compiler/ops/composite/windows.h"
#include "compiler/ops/core/window.h"
#include "compiler/ops/formula.h"
#include "compiler/ops/settled_sizes.h"

namespace ge::composite {
namespace {

Ints SpatialAxes(Array x) { return AxesBetween(2, x.rank()); }

Array GlobalAveragePool(Expansion& /*op*/, Array x) { return x.Mean(SpatialAxes(x)); }

Array GlobalMaxPool(Expansion& /*op*/, Array x) { return x.Amax(SpatialAxes(x)); }

Array RootOf(Array sum) { return Pow(sum, 1.0 / static_cast<double>(PositiveInt(sum.op(), "p"))); }

Array GlobalLpPool(Expansion& op, Array x) {
  return RootOf(Pow(Abs(x), Int(op, "p")).Sum(SpatialAxes(x)));
}

// The core pool `type`, with the geometry of a GE pool.
Array Pool2D(Array x, const ImageLayout& layout, std::string type, Attrs attrs) {
  const Expansion& op = x.op();
  const std::string_view padding = Choice(op, "padding_mode", {"CALCULATED", "SAME", "VALID"});
  attrs.emplace("kernel_shape", layout.Spatial("ksize"));
  attrs.emplace("strides", layout.Spatial("strides"));
  if (padding == "SAME") attrs.emplace("auto_pad", "SAME_UPPER");
  if (padding == "CALCULATED") {
    attrs.emplace("pads", layout.Pads());
    attrs.emplace("ceil_mode", int64_t{Flag(op, "ceil_mode")});
  }
  return Apply(std::move(type), {x}, std::move(attrs));
}

Array MaxPoolV3(Expansion& op, Array input) {
  const ImageLayout layout(op);
  const Array x = layout.ToChannelsFirst(input);
  return layout.FromChannelsFirst(Flag(op, "global_pooling") ? GlobalMaxPool(op, x)
                                                             : Pool2D(x, layout, "MaxPool", {}));
}

Array AvgPoolV2(Expansion& op, Array input) {
  const ImageLayout layout(op);
  const Array x = layout.ToChannelsFirst(input);
  const bool global = Flag(op, "global_pooling");
  if (const int64_t divisor = Int(op, "divisor_override"); divisor != 0) {
    return layout.FromChannelsFirst((global ? x.Sum({2, 3}) : Pool2D(x, layout, "SumPool", {})) /
                                    divisor);
  }
  const Attrs counting = {{"count_include_pad", int64_t{!Flag(op, "exclusive")}}};
  return layout.FromChannelsFirst(global ? x.Mean({2, 3})
                                         : Pool2D(x, layout, "AveragePool", counting));
}

Array SumPool(Expansion& op, Array x) {
  Attrs attrs = AttrsFor(op, "AveragePool");
  for (const char* padding : {"pads", "auto_pad", "ceil_mode"}) attrs.erase(padding);
  return Apply("AveragePool", {Covered(x, 0)}, attrs) * ElementCount(op.attr<Ints>("kernel_shape"));
}

Array LpPool(Expansion& op, Array x) { return RootOf(SumPool(op, Pow(Abs(x), Int(op, "p")))); }

// Each element's place in one plane of x, with the spatial axes counted in either order.
Array Places(Array x, bool column_major) {
  Dims dims = Joined({1, 1}, x.dims(2, x.rank()));
  const Array flat = Iota(x.op(), Product(dims));
  if (!column_major) return flat.Reshape(dims);
  Ints reverse = AxesBetween(0, x.rank());
  std::reverse(reverse.begin() + 2, reverse.end());
  std::reverse(dims.begin() + 2, dims.end());
  return flat.Reshape(dims).Transpose(reverse);
}

Arrays MaxPoolWithIndices(Expansion& op, Array x) {
  const Array y = Apply("MaxPool", {x}, AttrsFor(op, "MaxPool"));
  const Arrays values = WindowTaps(x, 0);
  const Array plane = Places(x, Flag(op, "storage_order"));
  const Arrays places = WindowTaps(plane, -1);
  const bool pads = Int(op, "ceil_mode") != 0 ||
                    std::ranges::any_of(WindowGeometry(op.node()), [](const WindowAxis& axis) {
                      return axis.pad_before != 0 || axis.pad_after != 0;
                    });
  // From the last tap to the first, which therefore wins a tie. NaN is the greatest.
  Array place = places.back();
  for (size_t tap = values.size() - 1; tap-- > 0;) {
    const Array greatest = Equals(values[tap], y) | ~Equals(values[tap], values[tap]);
    place = Where(pads ? greatest & (places[tap] >= 0) : greatest, places[tap], place);
  }
  const Array start =
      (Iota(op, x.dim(0) * x.dim(1)) * plane.count()).Reshape(x.dims(0, 2)).Along(0, x.rank());
  return {y, pads ? Where(place < 0, -1, start + place) : start + place};
}

Array MaxUnpool(Expansion& op, Array x, Array indices, Array output_shape) {
  const size_t count = SpatialAxes(x).size();
  const Ints kernel = PerAxis(op.node(), "kernel_shape", count, 1);
  const Ints strides = PerAxis(op.node(), "strides", count, 1);
  const Ints pads = PerAxis(op.node(), "pads", 2 * count, 0);
  Dims dims = x.dims();
  for (size_t i = 0; i < count; ++i) {
    dims[2 + i] = ((dims[2 + i] - 1) * strides[i]) + kernel[i] - pads[i] - pads[count + i];
  }
  const Array zeros = x.Like(0).BroadcastTo(output_shape ? ReadList(op, 2, dims.size()) : dims);
  return Apply("ScatterElements", {zeros.Flatten(), indices.Flatten(), x.Flatten()})
      .Reshape(zeros.dims());
}

std::vector<AttrDef> GePoolAttrs(const std::vector<AttrDef>& more) {
  std::vector<AttrDef> attrs = {
      {"ksize", AttrType::kInts}, {"strides", AttrType::kInts}, {"padding_mode", "CALCULATED"},
      {"pads", Ints{0, 0, 0, 0}}, {"data_format", "NCHW"},      {"global_pooling", false},
      {"ceil_mode", false}};
  attrs.insert(attrs.end(), more.begin(), more.end());
  return attrs;
}

std::vector<OpDef> PoolingOps() {
  const AttrDef kernel_shape = {"kernel_shape", AttrType::kInts};
  return {
      {.name = "MaxPoolV3",
       .doc = "MaxPool of images; `pads` is top, bottom, left, right.",
       .inputs = {"x"},
       .attrs = GePoolAttrs({}),
       .expand = Formula(MaxPoolV3)},
      {.name = "AvgPoolV2",
       .doc = "AveragePool of images; with `exclusive` the padding does not count.",
       .inputs = {"x"},
       .attrs = GePoolAttrs({{"exclusive", true}, {"divisor_override", 0}}),
       .expand = Formula(AvgPoolV2)},
      {.name = "GlobalAveragePool",
       .doc = "The mean of each channel.",
       .inputs = {"x"},
       .expand = Formula(GlobalAveragePool)},
      {.name = "GlobalMaxPool",
       .doc = "The greatest element of each channel.",
       .inputs = {"x"},
       .expand = Formula(GlobalMaxPool)},
      {.name = "GlobalLpPool",
       .doc = "The p-norm of each channel.",
       .inputs = {"x"},
       .attrs = {{"p", 2}},
       .expand = Wide(GlobalLpPool)},
      {.name = "SumPool",
       .doc = "The sum of each window.",
       .inputs = {"x"},
       .attrs = WindowAttrs({kernel_shape, {"ceil_mode", 0}}),
       .internal = true,
       .expand = Wide(SumPool)},
      {.name = "LpPool",
       .doc = "The p-norm of each window.",
       .inputs = {"x"},
       .attrs = WindowAttrs({kernel_shape, {"ceil_mode", 0}, {"p", 2}}),
       .expand = Wide(LpPool)},
      {.name = "MaxPoolWithIndices",
       .doc = "MaxPool, and the place of each result in the flattened x.",
       .inputs = {"x"},
       .outputs = {"y", "indices"},
       .attrs = WindowAttrs({kernel_shape, {"ceil_mode", 0}, {"storage_order", 0}}),
       .expand = Formula(MaxPoolWithIndices)},
      {.name = "MaxUnpool",
       .doc = "Zeros, with x at the places that MaxPoolWithIndices gave.",
       .inputs = {"x", "indices", "output_shape?"},
       .attrs = {kernel_shape, {"strides", Ints()}, {"pads", Ints()}},
       .expand = Formula(MaxUnpool)},
  };
}

const BuiltinOps kOps(PoolingOps);

}  // namespace
}  // namespace ge::composite
