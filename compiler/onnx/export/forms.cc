// How ops of the graph are spelled in ONNX. A composite needs a form only to stay recognisable:
// without one, its expansion is written.
#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/onnx/export/graph_export.h"
#include "compiler/onnx/op_names.h"
#include "compiler/ops/core/control_flow.h"

namespace ge::onnx {
namespace {

// One node, and the ONNX op that its form aims at.
struct Call {
  GraphExport& out;
  const Node& node;
  std::string target;

  std::string input(size_t port) const { return out.NameOf(node.input(port)); }
  std::string int64_input(size_t port) const { return out.AsInt64(node.input(port)); }
  int64_t Int(std::string_view key) const { return node.attr<int64_t>(key); }
  const std::string& Text(std::string_view key) const { return node.attr<std::string>(key); }
  const Attr& attr(std::string_view key) const { return *node.FindAttr(key); }
  std::optional<size_t> rank(size_t port) const {
    const std::optional<Dims>& dims = node.input(port)->type().dims;
    return dims ? std::optional(dims->size()) : std::nullopt;
  }
  std::optional<Ints> KnownInts(size_t port) const {
    const std::optional<Dims> elements =
        node.input(port) != nullptr ? node.input(port)->elements() : std::nullopt;
    return elements ? Constants(*elements) : std::nullopt;
  }
  bool OnlyFirstOutputIsRead() const {
    return std::ranges::all_of(node.outputs(),
                               [](const Value* y) { return y->port() == 0 || y->uses().empty(); });
  }
  Strings inputs() const {
    Strings names;
    for (const Value* value : node.inputs()) names.push_back(out.NameOf(value));
    return names;
  }
  Attrs AttrsBut(std::initializer_list<std::string_view> left_out) const {
    Attrs attrs;
    for (const auto& [key, value] : node.attrs()) {
      if (node.def().FindAttr(key) != nullptr && std::ranges::count(left_out, key) == 0)
        attrs.emplace(key, value);
    }
    return attrs;
  }
  std::string Vector(const std::string& name) const {
    return out.Helper("Reshape", {name, out.Sizes({-1})});
  }
  std::string Scalar(DataType dtype, double value) const {
    return out.model().Constant(Tensor::FromFloats(dtype, {}, {&value, 1}));
  }

  // Both return true, which ends a form.
  bool Emit(Strings names, Attrs attrs = {}, size_t outputs = SIZE_MAX) const {
    out.Emit(node, {target, std::move(names), std::move(attrs)}, outputs);
    return true;
  }
  bool CastFromInt64(size_t port) const {
    const Value& y = *node.output(port);
    if (y.dtype() != DataType::kInt64 && y.dtype() != DataType::kUndefined) {
      out.SetName(y, out.Helper("Cast", {out.NameOf(&y)}, {{"to", y.dtype()}}));
    }
    return true;
  }
};

bool Same(const Call& c) { return c.Emit(c.inputs(), c.AttrsBut({})); }

// Writes a core op whose attributes matter only in its composite forms.
bool Plain(const Call& c) { return !IsComposite(c.node) && c.Emit(c.inputs()); }

template <int64_t kOpset>
bool Since(const Call& c) {
  c.out.model().NeedOpset(kOpset);
  return Same(c);
}

bool Alias(const Call& c) {
  c.out.SetName(*c.node.output(), c.input(0));
  return true;
}

bool Mod(const Call& c) {
  return IsFloat(c.node.input(0)->dtype()) && c.Int("fmod") == 0 ? Since<28>(c) : Same(c);
}

// ONNX has neither of these two. `rough` is the plain formula, which has lost the low digits of a
// small x in `near_one`. So has `recovered`, and x / recovered puts them back.
bool WithLostDigits(const Call& c, const std::string& near_one, const std::string& rough,
                    const std::string& recovered) {
  GraphExport& out = c.out;
  const std::string x = c.input(0);
  const std::string one = c.Scalar(c.node.input(0)->dtype(), 1);
  const std::string is_small = out.Helper("Less", {out.Helper("Abs", {x}), one});
  const std::string ratio = out.Helper("Where", {is_small, out.Helper("Div", {x, recovered}), one});
  const Strings choice = {out.Helper("Equal", {near_one, one}), x,
                          out.Helper("Mul", {rough, ratio})};
  out.Emit(c.node, {"Where", choice});
  return true;
}

bool Log1p(const Call& c) {
  const std::string one = c.Scalar(c.node.input(0)->dtype(), 1);
  const std::string sum = c.out.Helper("Add", {c.input(0), one});
  const std::string rough = c.out.Helper("Log", {sum});
  return WithLostDigits(c, sum, rough, c.out.Helper("Sub", {sum, one}));
}

bool Expm1(const Call& c) {
  const std::string power = c.out.Helper("Exp", {c.input(0)});
  const std::string rough = c.out.Helper("Sub", {power, c.Scalar(c.node.input(0)->dtype(), 1)});
  return WithLostDigits(c, power, rough, c.out.Helper("Log", {power}));
}

bool BitShift(const Call& c) {
  return IsSignedInteger(c.node.input(0)->dtype()) ? Since<28>(c) : Same(c);
}

bool QLinearMatMul(const Call& c) {
  return c.node.input(1)->dtype() == DataType::kFloat && Same(c);
}

bool Cast(const Call& c) { return c.Emit(c.inputs(), {{"to", c.attr("dst_type")}}); }

bool LeakyRelu(const Call& c) { return c.Emit(c.inputs(), {{"alpha", c.attr("negative_slope")}}); }

bool Gelu(const Call& c) { return c.out.model().opset() >= kOpsetOfGelu && Same(c); }

bool IsScalarLike(const Value* value, const Value& x) {
  return value == nullptr || (value->dtype() == x.dtype() && value->type().dims == Dims());
}

bool Clip(const Call& c) {
  const Value& x = *c.node.input(0);
  return IsScalarLike(c.node.input(1), x) && IsScalarLike(c.node.input(2), x) && Same(c);
}

bool Shape(const Call& c) {
  return c.Emit(c.inputs(),
                c.Int("end") == INT64_MAX ? c.AttrsBut({"dtype", "end"}) : c.AttrsBut({"dtype"})) &&
         c.CastFromInt64(0);
}

bool ShapeValue(const Call& c) {
  const std::string values = c.out.Sizes(c.node.attr<Dims>("values"));
  const auto& shape = c.node.attr<Ints>("shape");
  c.out.SetName(
      *c.node.output(),
      shape.size() == 1 ? values : c.out.Helper("Reshape", {values, c.out.Sizes(ToDims(shape))}));
  return c.CastFromInt64(0);
}

bool Iota(const Call& c) {
  return c.Emit({c.Scalar(DataType::kInt64, 0), c.int64_input(0), c.Scalar(DataType::kInt64, 1)});
}

bool Diagonals(const Call& c) {
  const Dims sizes = *c.node.input(1)->elements();
  const auto range = [&](Expr start, Expr limit, int step) {
    const auto scalar = [&](Expr value) { return c.out.Helper("Squeeze", {c.out.Sizes({value})}); };
    return c.out.Helper("Range", {scalar(start), scalar(limit), scalar(step)});
  };
  const std::string starts = c.out.Helper("Unsqueeze", {range(sizes[0], 0, -1), c.out.Sizes({1})});
  return c.Emit({c.input(0), c.out.Helper("Add", {starts, range(0, sizes[1], 1)})}, {{"axis", -1}});
}

bool Range(const Call& c) {
  return SizeOf(c.node.input(0)->dtype()) >= 4 && c.rank(0) == 0 && c.rank(1) == 0 &&
         c.rank(2) == 0 && Same(c);
}

bool Reshape(const Call& c) {
  if (c.Int("axis") != 0 || c.Int("num_axes") != -1) {
    return c.Emit({c.input(0), c.out.Sizes(c.node.output()->dims())}, {{"allowzero", 1}});
  }
  return c.Emit({c.input(0), c.int64_input(1)}, {{"allowzero", c.attr("allowzero")}});
}

bool WithShape(const Call& c) { return c.Emit({c.input(0), c.int64_input(1)}); }

bool Tile(const Call& c) {
  return c.rank(0) && c.node.input(1)->type().dims == Dims{static_cast<int64_t>(*c.rank(0))} &&
         WithShape(c);
}

bool WithAxes(const Call& c) {
  const auto& axes = c.node.attr<Ints>(c.target == "Squeeze" ? "axis" : "axes");
  return c.Emit(
      {c.input(0), axes.empty() && c.target == "Squeeze" ? "" : c.out.Sizes(ToDims(axes))});
}

bool Transpose(const Call& c) {
  std::optional<Ints> perm = c.KnownInts(1);
  if (!perm) return false;
  for (int64_t& axis : *perm) axis += axis < 0 ? std::ssize(*perm) : 0;
  return c.Emit({c.input(0)}, {{"perm", *perm}});
}

bool Concat(const Call& c) { return c.Emit(c.inputs(), {{"axis", c.attr("concat_dim")}}); }

bool Slice(const Call& c) {
  const bool masked =
      std::ranges::any_of(c.AttrsBut({}), [](const auto& mask) { return mask.second != Attr(0); });
  return !masked && c.Emit({c.input(0), c.int64_input(1), c.int64_input(2), c.int64_input(3),
                            c.int64_input(4)});
}

bool Window(const Call& c) {
  const Dims first = *c.node.input(1)->elements();
  const Dims strides = *c.node.input(3)->elements();
  Dims starts;
  Dims ends;
  Dims axes;
  Dims steps;
  for (int64_t axis = 0; axis < std::ssize(first); ++axis) {
    const Expr size = c.node.output()->dims()[axis];
    const Expr whole = c.node.input(0)->dims()[axis];
    if (first[axis] == 0 && strides[axis] == 1 && size == whole) continue;
    const Expr start = Max(first[axis], 0);
    const Expr end = start + (size * strides[axis]);
    starts.push_back(start);
    ends.push_back(Select(Less(end, 0), -1 - whole, end));  // To ONNX, -1 is the last element.
    axes.push_back(axis);
    steps.push_back(strides[axis]);
  }
  if (axes.empty()) return Alias(c);
  return c.Emit(
      {c.input(0), c.out.Sizes(starts), c.out.Sizes(ends), c.out.Sizes(axes), c.out.Sizes(steps)});
}

bool OverlappingWindows(const Call& c) {
  const auto positions = [&](int64_t axis) {
    const std::string count = c.out.Sizes({c.node.output()->dims().at(axis)});
    return c.out.Helper("Range", {c.Scalar(DataType::kInt64, 0), c.out.Helper("Squeeze", {count}),
                                  c.Scalar(DataType::kInt64, 1)});
  };
  const std::string starts =
      c.out.Helper("Unsqueeze", {positions(c.Int("axis")), c.out.Sizes({1})});
  const std::string indices = c.out.Helper("Add", {starts, positions(c.Int("axis") + 1)});
  return c.Emit({c.input(0), indices}, {{"axis", c.attr("axis")}});
}

bool Split(const Call& c) {
  const std::optional<Ints> axis = c.KnownInts(0);
  return axis &&
         c.Emit({c.input(1)}, {{"axis", axis->at(0)}, {"num_outputs", c.attr("num_split")}});
}

bool SplitV(const Call& c) {
  const std::optional<Ints> sizes = c.KnownInts(1);
  const std::optional<Ints> axis = c.KnownInts(2);
  return sizes && axis && std::ranges::count(*sizes, -1) == 0 &&
         c.Emit({c.input(0), c.int64_input(1)}, {{"axis", axis->at(0)}});
}

bool Pad(const Call& c) {
  const std::string& mode = c.Text("mode");
  const bool in_pairs = c.node.type() == "PadV3" && c.node.attr<bool>("paddings_contiguous");
  if (in_pairs || (mode != "constant" && mode != "reflect" && mode != "edge") ||
      !IsScalarLike(c.node.input(2), *c.node.input(0)))
    return false;
  return c.Emit({c.input(0), c.int64_input(1), c.input(2), c.int64_input(3)}, {{"mode", mode}});
}

bool Gather(const Call& c) {
  const std::optional<Ints> axis = c.KnownInts(2);
  return axis && c.Int("batch_dims") == 0 &&
         c.Emit({c.input(0), c.input(1)}, {{"axis", axis->at(0)}});
}

bool GatherElements(const Call& c) { return c.Emit(c.inputs(), {{"axis", c.attr("dim")}}); }

bool WithIndices(const Call& c) {
  return !IsComposite(c.node) && c.Emit({c.input(0), c.int64_input(1), c.input(2)}, c.AttrsBut({}));
}

bool Reduce(const Call& c) {
  if (c.node.input(0)->dtype() == DataType::kBool) c.out.model().NeedOpset(20);
  const Attr* noop = c.node.FindAttr("noop_with_empty_axes");
  const std::optional<Ints> axes = c.KnownInts(1);
  Attrs attrs = {{"keepdims", c.attr("keep_dims")}};
  if (!axes || axes->empty())
    attrs.emplace("noop_with_empty_axes", noop != nullptr ? *noop : Attr(true));
  return c.Emit({c.input(0), axes ? c.out.Sizes(ToDims(*axes)) : c.Vector(c.int64_input(1))},
                attrs);
}

bool ArgExtreme(const Call& c) {
  const std::optional<Ints> axis = c.KnownInts(1);
  return axis &&
         c.Emit({c.input(0)}, {{"axis", axis->at(0)},
                               {"keepdims", 0},
                               {"select_last_index", c.attr("select_last_index")}}) &&
         c.CastFromInt64(0);
}

bool TopK(const Call& c) {
  const std::string k = c.rank(1) == 1 ? c.int64_input(1) : c.Vector(c.int64_input(1));
  return c.Emit({c.input(0), k}, {{"axis", c.attr("dim")}, {"largest", c.attr("largest")}}) &&
         c.CastFromInt64(1);
}

bool MatMul(const Call& c) {
  return c.node.input(2) == nullptr && !c.node.attr<bool>("adj_x1") &&
         !c.node.attr<bool>("adj_x2") && c.Emit({c.input(0), c.input(1)});
}

bool MatMulInt16(const Call& c) {
  const auto wide = [&](size_t port) {
    return c.out.Helper("Cast", {c.input(port)}, {{"to", DataType::kInt32}});
  };
  return c.Emit({wide(0), wide(1)});
}

bool Gemm(const Call& c) {
  const bool was_gemm =
      c.node.FindAttr("_vector_is_row") != nullptr && !c.node.input(0)->type().dims;
  return (was_gemm || (c.rank(0) == 2 && c.rank(1) == 2 && IsFloat(c.node.input(0)->dtype()))) &&
         c.Emit({c.input(0), c.input(1), c.input(2)},
                {{"transA", c.attr("transpose_x1")}, {"transB", c.attr("transpose_x2")}});
}

bool Einsum(const Call& c) { return c.Emit(c.inputs(), c.AttrsBut({"N"})); }

bool Softmax(const Call& c) {
  const auto& axes = c.node.attr<Ints>("axes");
  return axes.size() == 1 && c.node.input(0)->dtype() == c.node.output()->dtype() &&
         c.Emit(c.inputs(), {{"axis", axes[0]}});
}

bool AveragePool(const Call& c) {
  const auto& dilations = c.node.attr<Ints>("dilations");
  return std::ranges::count(dilations, 1) == std::ssize(dilations)
             ? c.Emit(c.inputs(), c.AttrsBut({"dilations"}))
             : Since<19>(c);
}

bool BatchNorm(const Call& c) {
  return !c.node.attr<bool>("is_training") && c.Text("data_format") == "NCHW" && c.rank(1) == 1 &&
         c.OnlyFirstOutputIsRead() && c.Emit(c.inputs(), {{"epsilon", c.attr("epsilon")}}, 1);
}

bool Normalize(const Call& c) {
  GraphExport& out = c.out;
  const Value& x = *c.node.input(0);
  if (c.node.attr<bool>("center")) {
    const std::string scale =
        c.node.input(1) != nullptr
            ? c.input(1)
            : out.Helper("Expand", {c.Scalar(x.dtype(), 1), out.Sizes({x.dims().back()})});
    return c.Emit({c.input(0), scale, c.input(2)}, {{"epsilon", c.attr("epsilon")}});
  }
  const std::string mean =
      out.Helper("ReduceMean", {out.Helper("Mul", {c.input(0), c.input(0)}), out.Sizes({-1})});
  const std::string root = out.Helper(
      "Sqrt", {out.Helper("Add", {mean, c.Scalar(x.dtype(), c.node.attr<double>("epsilon"))})});
  std::string y = out.Helper("Div", {c.input(0), root});
  if (c.node.input(1) != nullptr) y = out.Helper("Mul", {y, c.input(1)});
  out.SetName(*c.node.output(),
              c.node.input(2) != nullptr ? out.Helper("Add", {y, c.input(2)}) : y);
  return true;
}

bool Resize(const Call& c) {
  const std::string& mapping = c.Text("coordinate_transformation_mode");
  return mapping != "half_pixel_symmetric" && mapping != "tf_half_pixel_for_nn" &&
         c.Text("nearest_mode") != "ceil_if_shrinking" &&
         c.Emit({c.input(0), c.input(1), c.node.input(3) != nullptr ? "" : c.input(2),
                 c.int64_input(3)},
                c.AttrsBut({}));
}

bool GridSample(const Call& c) {
  Attrs attrs = c.AttrsBut({});
  if (c.out.model().opset() < 20 && c.Text("mode") != "nearest")
    attrs["mode"] = "bi" + c.Text("mode");
  return c.rank(0) == 4 && c.Emit(c.inputs(), attrs);
}

bool Recurrent(const Call& c) {
  const std::optional<int64_t> width =
      c.rank(2) == 3 ? c.node.input(2)->dims()[2].constant() : std::nullopt;
  if (!width) return false;
  Attrs attrs = c.AttrsBut({});
  attrs.emplace("hidden_size", *width);
  return c.Emit(c.inputs(), attrs);
}

// Import has widened ONNX's 4-bit integers to bytes. An absent input fits.
bool FitsFourBits(const Value* value) {
  if (value == nullptr) return true;
  const int shift = value->dtype() == DataType::kInt8 ? 8 : 0;
  return value->constant() != nullptr &&
         std::ranges::all_of(value->constant()->bytes(), [shift](std::byte byte) {
           return static_cast<uint8_t>(static_cast<int>(byte) + shift) < 16;
         });
}

// The node's inputs. With `four_bits`, the codes and their zero points are written in that many.
Strings CodedInputs(const Call& c, size_t zero_port, bool four_bits) {
  if (four_bits) c.out.model().NeedOpset(kOpsetOfWideCodes);
  Strings names;
  for (const Value* value : c.node.inputs()) {
    const bool narrow =
        four_bits && value != nullptr && (names.empty() || names.size() == zero_port);
    names.push_back(narrow ? c.out.model().FourBitConstant(*value->constant(), value->name())
                           : c.out.NameOf(value));
  }
  return names;
}

bool BlockQuantized(const Call& c) {
  const bool unpacked = c.node.Is("GatherBlockQuantized") && c.node.attr<bool>("unpacked");
  if (!c.out.model().keeps_blocks() ||
      (unpacked && !(FitsFourBits(c.node.input(0)) && FitsFourBits(c.node.input(3)))))
    return false;
  c.out.model().NeedMicrosoftDomain();
  c.out.Emit(c.node, {.type = c.target,
                      .inputs = CodedInputs(c, 3, unpacked),
                      .attrs = c.AttrsBut({"unpacked"}),
                      .domain = kMicrosoftDomain});
  return true;
}

bool DequantizeBlockedWeights(const Call& c) {
  const Value& codes = *c.node.input(0);
  if (!c.out.model().keeps_blocks() || codes.constant() == nullptr || !IsInteger(codes.dtype()) ||
      rt2::SizeOf(codes.dtype()) != 1 || c.node.input(1)->dtype() != c.node.output()->dtype() ||
      c.rank(1) != c.rank(0))
    return false;
  c.out.model().NeedOpset(kOpsetOfWideCodes);
  return c.Emit(CodedInputs(c, 2, FitsFourBits(&codes) && FitsFourBits(c.node.input(2))),
                c.AttrsBut({"output_dtype"}));
}

bool Quantize(const Call& c) {
  const bool to_integers = c.target == "QuantizeLinear";
  if (!to_integers && c.Int("block_size") > 0) return DequantizeBlockedWeights(c);
  const DataType codes = (to_integers ? c.node.output() : c.node.input(0))->dtype();
  const DataType numbers = (to_integers ? c.node.input(0) : c.node.output())->dtype();
  const bool typed = !to_integers || codes == DataType::kUint8 || c.node.input(2) != nullptr;
  const bool plain = c.Int("block_size") == 0 && c.node.FindAttr("precision") == nullptr &&
                     (!to_integers || c.Int("bits") == 0);
  const size_t widest = c.out.model().opset() >= kOpsetOfWideCodes ? 2 : 1;
  const bool has_type = (IsInteger(codes) && rt2::SizeOf(codes) <= widest) ||
                        (!to_integers && codes == DataType::kInt32);
  return typed && plain && has_type && numbers == DataType::kFloat &&
         c.node.input(1)->dtype() == numbers && c.Emit(c.inputs(), {{"axis", c.attr("axis")}});
}

// The subgraph's first `own` inputs are ONNX's too; the others are outer values, read by name.
GraphWriter WriteSubgraph(const Call& c, size_t index, size_t own, size_t first_captured) {
  const Graph& graph = c.node.subgraph(index);
  GraphWriter writer(graph.name());
  GraphExport inner(c.out.model(), writer, &c.out);
  Strings inputs;
  for (const Node* input : graph.InputNodes()) {
    if (inputs.size() >= own) {
      inputs.push_back(c.input(first_captured + inputs.size() - own));
      continue;
    }
    const Value& value = *input->output();
    inputs.push_back(c.out.model().NewName(input->name()));
    writer.AddInput(inputs.back(),
                    inputs.size() <= kFirstCarriedInput ? value.type() : TensorType{value.dtype()});
  }
  Strings results = inner.Write(graph, inputs);
  // A loop with no condition ignores its body's, which not every runtime does.
  if (own > 0 && c.node.input(1) == nullptr) results[0] = c.Scalar(DataType::kBool, 1);
  for (size_t port = 0; port < results.size(); ++port) {
    // A loop of no trips takes the rank of what it stacks from here.
    const bool stacked = own > 0 && port >= own - kFirstCarriedInput + kFirstCarriedResult;
    const TensorType& type = graph.outputs()[port]->type();
    writer.AddOutput(inner.Helper("Identity", {results[port]}),
                     stacked ? type : TensorType{type.dtype});
  }
  return writer;
}

// The other branch need not make sense.
bool InlineBranch(const Call& c, size_t index) {
  const Strings inputs = c.inputs();
  const Strings results = GraphExport(c.out.model(), c.out.writer(), &c.out)
                              .Write(c.node.subgraph(index), {inputs.begin() + 1, inputs.end()});
  for (const Value* output : c.node.outputs()) c.out.SetName(*output, results[output->port()]);
  return true;
}

bool If(const Call& c) {
  if (const std::optional<Ints> known = c.KnownInts(0))
    return InlineBranch(c, known->at(0) != 0 ? 0 : 1);
  const GraphWriter then_branch = WriteSubgraph(c, 0, 0, 1);
  const GraphWriter else_branch = WriteSubgraph(c, 1, 0, 1);
  const bool is_number = c.node.input(0)->dtype() != DataType::kBool;
  const std::string condition =
      is_number ? c.out.Helper("Cast", {c.input(0)}, {{"to", DataType::kBool}}) : c.input(0);
  c.out.Emit(c.node, {.type = c.target,
                      .inputs = {condition},
                      .subgraphs = {{"then_branch", &then_branch}, {"else_branch", &else_branch}}});
  return true;
}

bool Loop(const Call& c) {
  const size_t own = kFirstCarriedInput + CarriedCount(c.node);
  const GraphWriter body = WriteSubgraph(c, 0, own, own);
  const Value* condition = c.node.input(1);
  Strings inputs = {c.int64_input(0),
                    condition != nullptr ? c.input(1) : c.Scalar(DataType::kBool, 1)};
  // The body declares it as a scalar.
  if (condition != nullptr && condition->type().dims != Dims())
    inputs[1] = c.out.Helper("Reshape", {inputs[1], c.out.Sizes({})});
  while (inputs.size() < own) inputs.push_back(c.input(inputs.size()));
  c.out.Emit(c.node, {.type = c.target, .inputs = inputs, .subgraphs = {{"body", &body}}});
  return true;
}

struct Form {
  std::string_view target;
  bool (*write)(const Call&) = Same;
};

// The writers of the ops whose inputs or attributes differ from those of their ONNX op.
constexpr std::pair<std::string_view, bool (*)(const Call&)> kWriters[] = {
    {"Exp", Plain},
    {"QLinearMatMul", QLinearMatMul},
    {"Mod", Mod},
    {"BitShift", BitShift},
    {"BitCast", Since<26>},
    {"CumProd", Since<26>},
    {"Cast", Cast},
    {"LeakyRelu", LeakyRelu},
    {"Gelu", Gelu},
    {"Log1p", Log1p},
    {"Expm1", Expm1},
    {"ClipByValue", Clip},
    {"Shape", Shape},
    {"ShapeValue", ShapeValue},
    {"ReadInts", Alias},
    {"Iota", Iota},
    {"Range", Range},
    {"Reshape", Reshape},
    {"BroadcastTo", WithShape},
    {"Expand", WithShape},
    {"Tile", Tile},
    {"Squeeze", WithAxes},
    {"Unsqueeze", WithAxes},
    {"Transpose", Transpose},
    {"ConcatD", Concat},
    {"StridedSliceV2", Slice},
    {"Diagonals", Diagonals},
    {"Window", Window},
    {"OverlappingWindows", OverlappingWindows},
    {"Split", Split},
    {"SplitV", SplitV},
    {"PadV3", Pad},
    {"Pad", Pad},
    {"GatherV2", Gather},
    {"GatherElements", GatherElements},
    {"GatherND", WithIndices},
    {"ScatterND", WithIndices},
    {"ScatterElements", WithIndices},
    {"ReduceSum", Reduce},
    {"ReduceMean", Reduce},
    {"ReduceProd", Reduce},
    {"ReduceMax", Reduce},
    {"ReduceMin", Reduce},
    {"ArgMaxV2", ArgExtreme},
    {"ArgMinV2", ArgExtreme},
    {"TopKV2", TopK},
    {"BatchMatMulV2", MatMul},
    {"MatMulInt16", MatMulInt16},
    {"MatMul", Gemm},
    {"MatMulV2", Gemm},
    {"Einsum", Einsum},
    {"SoftmaxV2", Softmax},
    {"LogSoftmaxV2", Softmax},
    {"AveragePool", AveragePool},
    {"BatchNorm", BatchNorm},
    {"Normalize", Normalize},
    {"Resize", Resize},
    {"GridSample", GridSample},
    {"RNN", Recurrent},
    {"GRU", Recurrent},
    {"LSTM", Recurrent},
    {"QuantizeLinear", Quantize},
    {"DequantizeLinear", Quantize},
    {"MatMulNBits", BlockQuantized},
    {"MatMulBnb4", BlockQuantized},
    {"GatherBlockQuantized", BlockQuantized},
    {"If", If},
    {"Loop", Loop},
};

std::map<std::string_view, Form> MakeForms() {
  std::map<std::string_view, Form> forms;
  for (const OpName& name : OpNames()) {
    if (name.direction != Direction::kImport) forms[name.op] = {name.onnx};
  }
  for (const auto& [op, write] : kWriters) forms.at(op).write = write;
  return forms;
}

const Form* FindForm(std::string_view type) {
  static const std::map<std::string_view, Form> forms = MakeForms();
  const auto found = forms.find(type);
  return found == forms.end() ? nullptr : &found->second;
}

}  // namespace

bool HasForm(const Node& node) { return FindForm(node.type()) != nullptr; }

bool WriteForm(GraphExport& out, const Node& node) {
  const Form* form = FindForm(node.type());
  // Many ops took bfloat16 only in opset 22.
  if (node.input(0) != nullptr && node.input(0)->dtype() == DataType::kBfloat16)
    out.model().NeedOpset(22);
  return form != nullptr && form->write({out, node, std::string(form->target)});
}

}  // namespace ge::onnx
