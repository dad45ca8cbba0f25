// Convolution, pooling, normalisation, resampling and recurrent layers.
#include <algorithm>
#include <string>

#include "compiler/onnx/rules/parts.h"

namespace ge::onnx {
namespace {

// ONNX's attributes of a sliding window, and what GE's two-dimensional ops make of them.
struct Window {
  explicit Window(NodeImport& n)
      : kernel(n.Take("kernel_shape", Ints())),
        strides(n.Take("strides", Ints())),
        dilations(n.Take("dilations", Ints())),
        pads(n.Take("pads", Ints())),
        auto_pad(n.Take<std::string>("auto_pad", "NOTSET")) {
    if (auto_pad.empty() || auto_pad == "VALID") {
      if (!auto_pad.empty()) pads.clear();
      auto_pad = "NOTSET";
    }
  }

  bool FitsGe(size_t spatial_rank) const {
    const auto fits = [](const Ints& list, size_t size) {
      return list.empty() || list.size() == size;
    };
    return spatial_rank == 2 && auto_pad == "NOTSET" && fits(strides, 2) && fits(dilations, 2) &&
           fits(pads, 4);
  }
  static Ints Nchw(const Ints& list, int64_t neutral) {
    return list.empty() ? Ints(4, neutral) : Ints{neutral, neutral, list[0], list[1]};
  }
  Attrs GeAttrs() const {
    return {{"strides", Nchw(strides, 1)},
            {"pads", pads.empty() ? Ints(4, 0) : Ints{pads[0], pads[2], pads[1], pads[3]}},
            {"data_format", "NCHW"}};
  }
  Attrs OnnxAttrs() const {
    return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"auto_pad", auto_pad}};
  }

  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads;
  std::string auto_pad;
};

bool AllOnes(const Ints& list) { return std::ranges::count(list, 1) == std::ssize(list); }

// With no stride, SAME padding does not depend on the size of the image.
void ResolveSamePadding(Window& window) {
  const bool upper = window.auto_pad == "SAME_UPPER";
  if ((!upper && window.auto_pad != "SAME_LOWER") || window.kernel.size() != 2 ||
      !AllOnes(window.strides) || !AllOnes(window.dilations)) {
    return;
  }
  window.pads.assign(4, 0);
  for (size_t axis = 0; axis < 2; ++axis) {
    window.pads[axis + (upper ? 0 : 2)] = (window.kernel[axis] - 1) / 2;
    window.pads[axis + (upper ? 2 : 0)] = window.kernel[axis] / 2;
  }
  window.auto_pad = "NOTSET";
}

size_t SpatialRank(NodeImport& n, const Window& window) {
  return window.kernel.empty() ? n.RankOf(n.input(1)).value_or(2) - 2 : window.kernel.size();
}

// The filter, with the sizes that `kernel_shape` states if its own may be open.
Value* FilterOf(NodeImport& n, Value* filter, const Ints& kernel) {
  const Value* source = filter->producer().input(0);
  if (kernel.empty() || filter->constant() != nullptr ||
      (source != nullptr && source->constant() != nullptr &&
       filter->producer().Is("DequantizeLinear"))) {
    return filter;
  }
  const std::optional<Dims> dims = n.TypeOf(filter).dims;
  for (size_t axis = 2; axis < kernel.size() + 2; ++axis) {
    if (dims && (axis >= dims->size() || (*dims)[axis].is_constant())) continue;
    Value* split_dim = n.IntScalar(static_cast<int64_t>(axis), DataType::kInt32);
    filter =
        n.Helper("SplitV", {filter, n.IntList({kernel[axis - 2]}), split_dim}, {{"num_split", 1}});
  }
  return filter;
}

Attrs Conv2DAttrs(NodeImport& n, const Window& window, size_t filter_port) {
  Attrs attrs = window.GeAttrs();
  attrs.emplace("dilations", Window::Nchw(window.dilations, 1));
  attrs.emplace("groups", n.TakeInt("group", 1));
  // A Conv2D takes its layout from its input.
  if (filter_port == 1) attrs.emplace(Node::InputFormatKey(0), static_cast<int64_t>(Format::kNchw));
  attrs.emplace(Node::InputFormatKey(filter_port), static_cast<int64_t>(Format::kNchw));
  return attrs;
}

void ConvTranspose(NodeImport& n) {
  const Window window(n);
  const Ints extra = n.Take("output_padding", Ints());
  Value* filter = FilterOf(n, n.input(1), window.kernel);
  if (window.FitsGe(SpatialRank(n, window)) && !n.Has("output_shape") &&
      (extra.empty() || extra.size() == 2)) {
    Attrs attrs = Conv2DAttrs(n, window, 2);
    attrs.emplace("output_padding", Window::Nchw(extra, 0));
    n.Emit(n.target(),
           {n.IntList({0, 0, 0, 0}, DataType::kInt32), n.input(0), filter, n.optional(2)}, attrs);
    return;
  }
  Attrs attrs = window.OnnxAttrs();
  attrs.emplace("output_padding", extra);
  n.Emit("ConvTranspose", {n.input(0), filter, n.optional(2)}, attrs);
}

void Pool(NodeImport& n) {
  const bool valid = n.Peek<std::string>("auto_pad") == "VALID";
  const bool ceil_mode = n.Take("ceil_mode", false) && !valid;
  Window window(n);
  ResolveSamePadding(window);
  if (!n.wants(1)) n.Ignore("storage_order");
  if (n.wants(1) || !window.FitsGe(window.kernel.size()) || !AllOnes(window.dilations)) {
    Attrs attrs = window.OnnxAttrs();
    attrs.emplace("kernel_shape", window.kernel);
    attrs.emplace("ceil_mode", int64_t{ceil_mode});
    n.Emit(n.wants(1) ? "MaxPoolWithIndices" : std::string(n.onnx_type()), n.inputs(), attrs);
    return;
  }
  Attrs attrs = window.GeAttrs();
  attrs.emplace("ksize", Window::Nchw(window.kernel, 1));
  attrs.emplace("ceil_mode", ceil_mode);
  if (n.target() == "AvgPoolV2") attrs.emplace("exclusive", !n.Take("count_include_pad", false));
  n.Emit(n.target(), n.inputs(), attrs);
}

// The filter says what `kernel_shape` would.
void WithoutKernelShape(NodeImport& n) {
  const size_t port = n.onnx_type() == "QLinearConv" ? 3 : 1;
  Value* filter = FilterOf(n, n.input(port), n.Take("kernel_shape", Ints()));
  Values inputs = n.inputs();
  inputs[port] = filter;
  n.Emit(n.target(), inputs);
}

// These say how precisely to compute inside; we never use less than float32.
void WithoutPrecision(NodeImport& n) {
  for (const char* key : {"stash_type", "chunk_size"}) n.Ignore(key);
  n.Emit(n.target(), n.inputs());
}

void SimplifiedLayerNormalization(NodeImport& n) {
  const DataType stash = n.Take("stash_type", DataType::kFloat);
  const int64_t axis = n.TakeInt("axis", -1);
  const double epsilon = n.Take("epsilon", double{1e-5F});
  n.Emit(n.target(), n.inputs(), {{"axis", axis}, {"epsilon", epsilon}});
  if (!n.wants(1)) return;
  Value* x = n.Helper("Cast", {n.input(0)}, {{"dst_type", stash}});
  Value* end = axis < 0 ? n.IntScalar(0)
                        : n.Helper("Size", {n.Helper("Shape", {x}, {{"dtype", DataType::kInt64}})});
  Value* axes = n.Helper("Range", {n.IntScalar(axis), end, n.IntScalar(1)});
  Value* square = n.Helper("ReduceMean", {n.Helper("Mul", {x, x}), axes}, {{"keep_dims", true}});
  n.SetResult(1, {n.Helper("Rsqrt", {n.Helper("Adds", {square}, {{"value", epsilon}})})});
}

void Attention(NodeImport& n) {
  n.Ignore("softmax_precision");
  n.Emit(n.target(), n.inputs(), {{"pad_mask", n.opset() >= 24 ? 1 : 0}});
}

void BatchNormalization(NodeImport& n) {
  n.Ignore("is_test");
  n.Ignore("spatial");
  const double momentum = n.Take("momentum", double{0.9F});
  const bool training = n.Take("training_mode", false) || (n.opset() < 14 && n.wants(1));
  n.Emit(n.target(), n.inputs(),
         {{"epsilon", n.Take("epsilon", double{1e-5F})},
          {"data_format", "NCHW"},
          {"is_training", training}});
  for (size_t port = 1; training && port <= 2; ++port) {
    Value* before = n.Helper("Muls", {n.input(port + 2)}, {{"value", momentum}});
    Value* now = n.Helper("Muls", {n.result(port + 2)}, {{"value", 1 - momentum}});
    n.SetResult(port, {n.Helper("Add", {before, n.Helper("CastLike", {now, before})})});
  }
}

void LayerNormalization(NodeImport& n) {
  const DataType stash = n.Take("stash_type", DataType::kFloat);
  const int64_t axis = n.TakeInt("axis", -1);
  Value* beta = n.optional(2) != nullptr ? n.input(2) : n.Helper("ZerosLike", {n.input(1)});
  n.Emit(n.wants(2) ? "LayerNormV3" : "LayerNorm", {n.input(0), n.input(1), beta},
         {{"begin_norm_axis", axis},
          {"begin_params_axis", axis},
          {"epsilon", n.Take("epsilon", double{1e-5F})}});
  for (const size_t port : {1, 2}) {
    if (n.wants(port))
      n.SetResult(port, {n.Helper("Cast", {n.result(port)}, {{"dst_type", stash}})});
  }
}

// Upsample and the first Resize had one way to place pixels.
void Resize(NodeImport& n) {
  if (n.onnx_type() == "Resize" && n.opset() >= 11) {
    Values inputs = n.inputs();
    for (size_t port = 1; port < inputs.size(); ++port) {
      const Tensor* constant = inputs[port] == nullptr ? nullptr : inputs[port]->constant();
      if (constant != nullptr && constant->count() == 0) inputs[port] = nullptr;
    }
    n.Emit("Resize", inputs);
    return;
  }
  Value* scales = n.optional(1);
  if (n.Has("scales")) {
    const auto factors = n.Take<std::vector<double>>("scales");
    scales = n.Const(Tensor::FromFloats(DataType::kFloat, {std::ssize(factors)}, factors));
  }
  const auto mode = n.Take<std::string>("mode", "nearest");
  n.Emit("Resize", {n.input(0), nullptr, scales},
         {{"mode", mode == "bilinear" ? "linear" : mode},
          {"coordinate_transformation_mode", "asymmetric"},
          {"nearest_mode", n.onnx_type() == "Upsample" ? "floor" : "ceil_if_shrinking"}});
}

void RoiAlign(NodeImport& n) {
  constexpr std::string_view kMode = "coordinate_transformation_mode";
  const auto mode = n.Take<std::string>(kMode, n.opset() < 16 ? "output_half_pixel" : "half_pixel");
  n.Emit(n.target(), n.inputs(), {{std::string(kMode), mode}});
}

}  // namespace

void ImportGridSample(NodeImport& n) {
  const auto mode = n.Take<std::string>("mode", "linear");
  n.Emit(n.target(), n.inputs(), {{"mode", mode.starts_with("bi") ? mode.substr(2) : mode}});
}

void ImportRecurrent(NodeImport& n) {
  n.Ignore("hidden_size");
  n.Ignore("output_sequence");
  n.Emit(n.target(), n.inputs());
}

void ImportConv(NodeImport& n) { EmitConv(n, {n.input(0), n.input(1), n.optional(2)}); }

void EmitConv(NodeImport& n, Values inputs) {
  Window window(n);
  ResolveSamePadding(window);
  inputs[1] = FilterOf(n, inputs[1], window.kernel);
  if (window.FitsGe(SpatialRank(n, window)))
    return n.Emit("Conv2D", inputs, Conv2DAttrs(n, window, 1));
  n.Emit("Conv", inputs, window.OnnxAttrs());
}

namespace {

std::vector<Rule> LayerRules() {
  return {
      {"Conv", ImportConv},
      {"ConvTranspose", ConvTranspose},
      {"ConvInteger", WithoutKernelShape},
      {"QLinearConv", WithoutKernelShape},
      {"DeformConv", WithoutKernelShape},
      {"MaxPool", Pool},
      {"AveragePool", Pool},
      {"BatchNormalization", BatchNormalization},
      {"LayerNormalization", LayerNormalization},
      {"GroupNormalization", WithoutPrecision},
      {"RMSNormalization", WithoutPrecision},
      {"SimplifiedLayerNormalization", SimplifiedLayerNormalization},
      {"Attention", Attention},
      {"LinearAttention", WithoutPrecision},
      {"Resize", Resize},
      {"Upsample", Resize},
      {"GridSample", ImportGridSample},
      {"RoiAlign", RoiAlign},
      {"RNN", ImportRecurrent},
      {"GRU", ImportRecurrent},
      {"LSTM", ImportRecurrent},
  };
}

const ImportRules kRules(LayerRules);

}  // namespace
}  // namespace ge::onnx
