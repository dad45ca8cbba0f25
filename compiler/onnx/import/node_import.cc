#include "compiler/onnx/import/node_import.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/onnx/import/rule.h"
#include "compiler/onnx/import/sequence.h"
#include "compiler/onnx/proto/data_types.h"

namespace ge::onnx {

using rt2::Code;

NodeImport::NodeImport(Scope& scope, const NodeProto& node)
    : scope_(scope), node_(node), attributes_(scope.AttributesOf(node)) {}

std::vector<Binding> NodeImport::Apply(const OpImport& import) {
  target_ = import.target;
  if (import.rule != nullptr) {
    import.rule(*this);
  } else {
    Emit(target_, inputs());
  }
  for (const auto& [key, attribute] : attributes_) {
    // The first is a hint about memory in early opsets; the others are remarks by runtimes.
    if (key == "consumed_inputs" || key.starts_with("_")) continue;
    Fail(Code::kUnsupported,
         "its attribute '{}' is not supported; export the model without it, or define the op as a "
         "custom op (--py_op_path)",
         key);
  }
  return std::move(results_);
}

const Binding& NodeImport::binding(size_t port) const {
  return scope_.Find(port < input_count() ? node_.inputs[port] : "", &node_);
}

Value* NodeImport::optional(size_t port) const {
  const Binding& bound = binding(port);
  if (bound.holds_tensor) return ElementOf(site(), bound).tensor;
  if (bound.sequence) {
    Fail(Code::kUnsupported, "its input '{}' is a sequence, and must be a tensor",
         node_.inputs[port]);
  }
  return bound.tensor;
}

Value* NodeImport::input(size_t port) const {
  Value* value = optional(port);
  if (value == nullptr) Fail(Code::kCorruptModel, "its input {} is missing", port);
  return value;
}

Values NodeImport::inputs() const {
  Values values;
  values.reserve(input_count());
  for (size_t port = 0; port < input_count(); ++port) values.push_back(optional(port));
  return values;
}

std::optional<int64_t> NodeImport::RankOf(Value* value) const {
  const std::optional<Dims>& dims = TypeOf(value).dims;
  return dims ? std::optional(std::ssize(*dims)) : std::nullopt;
}

DataType NodeImport::SharedType(const Values& operands) const {
  // A constant answers without inference, and in a subgraph too.
  for (const Value* operand : operands) {
    if (operand != nullptr && operand->constant() != nullptr) return operand->constant()->dtype();
  }
  return TypeOf(operands[0]).dtype;
}

std::optional<int64_t> NodeImport::NarrowTypeOf(size_t port) const {
  const Value* value = optional(port);
  return value != nullptr ? narrow_types().Of(*value) : std::nullopt;
}

const AttributeProto& NodeImport::TakeProto(std::string_view key) {
  const auto taken = attributes_.extract(key);
  if (taken.empty()) Fail(Code::kCorruptModel, "its attribute '{}' is missing", key);
  return *taken.mapped();
}

Attr NodeImport::Take(std::string_view key) {
  const AttributeProto& attribute = TakeProto(key);
  if (attribute.tensor) {
    try {
      return scope_.model().loader().Load(*attribute.tensor);
    } catch (const rt2::Error& error) {
      Fail(error.code(), "{}", error.what());
    }
  }
  if (!attribute.value)
    Fail(Code::kUnsupported, "its attribute '{}' is of a kind that is not supported", key);
  return *attribute.value;
}

Attr NodeImport::TakeAs(std::string_view key, AttrType type) {
  if (type == AttrType::kDataType) {
    const auto number = Take<int64_t>(key);
    if (const std::optional<DataType> dtype = DataTypeFromOnnx(number)) return *dtype;
    Fail(Code::kUnsupported, "the type {} is not supported", TypeName(number));
  }
  const Attr value = Take(key);
  if (type == AttrType::kBool && std::holds_alternative<int64_t>(value)) {
    return std::get<int64_t>(value) != 0;
  }
  if (std::optional<Attr> coerced = Coerce(value, type)) return std::move(*coerced);
  Fail(Code::kCorruptModel, "its attribute '{}' is of type {}, and must be of type {}", key,
       Name(ge::TypeOf(value)), Name(type));
}

void NodeImport::Emit(NodeSpec spec) {
  spec.def = OperatorFactory::Get(spec.type);
  spec.name = name();
  while (!spec.inputs.empty() && spec.inputs.back() == nullptr) spec.inputs.pop_back();
  for (const AttrDef& attr : spec.def->attrs) {
    const bool required = !attr.default_value && !attr.may_be_absent;
    if (spec.attrs.contains(attr.name) || !(required || Has(attr.name))) continue;
    spec.attrs.emplace(attr.name, TakeAs(attr.name, attr.type));
  }
  if (!spec.def->outputs.empty() && spec.def->outputs.back().arity == PortDef::Arity::kDynamic) {
    spec.output_count = spec.output_count.value_or(output_count());
  }
  const Node& node = graph().AddNode(std::move(spec));
  results_.clear();
  for (Value* value : node.outputs()) results_.push_back({value});
}

void NodeImport::Emit(std::string type, Values inputs, Attrs attrs) {
  Emit({.type = std::move(type), .inputs = std::move(inputs), .attrs = std::move(attrs)});
}

Value* NodeImport::Helper(std::string type, Values inputs, Attrs attrs) {
  std::string node_name = node_.name.empty() ? "" : rt2::Text("{}/{}", name(), type);
  return graph()
      .AddNode({.type = std::move(type),
                .inputs = std::move(inputs),
                .attrs = std::move(attrs),
                .name = std::move(node_name)})
      .output();
}

void NodeImport::Then(std::string type, Values more_inputs, Attrs attrs) {
  more_inputs.insert(more_inputs.begin(), result(0));
  SetResult(0, {Helper(std::move(type), std::move(more_inputs), std::move(attrs))});
}

void NodeImport::SetResult(size_t port, Binding result) {
  if (port >= results_.size()) results_.resize(port + 1);
  results_[port] = std::move(result);
}

Value* NodeImport::IntList(const Ints& values, DataType dtype) {
  return Const(Tensor::FromInts(dtype, {std::ssize(values)}, values));
}

Value* NodeImport::IntScalar(int64_t value, DataType dtype) {
  return Const(Tensor::FromInts(dtype, {}, {&value, 1}));
}

Value* NodeImport::FloatScalar(double value) {
  return Const(Tensor::FromFloats(DataType::kFloat, {}, {&value, 1}));
}

Value* NodeImport::SizeOfAxis(Value* x, int64_t axis) {
  Value* shape = Helper("Shape", {x}, {{"dtype", DataType::kInt64}});
  return Helper("GatherV2", {shape, IntList({axis}), IntScalar(0)});
}

Value* NodeImport::AxesOf(Value* x, bool reversed, DataType dtype) {
  if (const std::optional<int64_t> rank = RankOf(x)) {
    Ints axes;
    for (int64_t axis = 0; axis < *rank; ++axis) axes.push_back(reversed ? *rank - 1 - axis : axis);
    return IntList(axes, dtype);
  }
  Value* rank = Helper("Size", {Helper("Shape", {x}, {{"dtype", DataType::kInt64}})});
  Value* axes = Helper("Range", {IntScalar(0), rank, IntScalar(1)});
  return reversed ? Helper("Sub", {IntScalar(-1), axes}) : axes;
}

std::optional<TypeProto> NodeImport::TakeType(std::string_view key) {
  return Has(key) ? TakeProto(key).type : std::nullopt;
}

const GraphProto& NodeImport::TakeGraph(std::string_view key) {
  const AttributeProto& attribute = TakeProto(key);
  if (!attribute.graph) Fail(Code::kCorruptModel, "its attribute '{}' must be a graph", key);
  // Now, since an attempt to unroll a loop takes back all that it has added.
  for (const std::string_view name : node_.captures) scope_.Find(name, &node_);
  return *attribute.graph;
}

bool NodeImport::ReadsPackedSequence() const {
  const auto is_packed = [&](std::string_view name) {
    const Sequence::Pointer& sequence = scope_.Find(name, &node_).sequence;
    return sequence != nullptr && !sequence->items();
  };
  return std::ranges::any_of(node_.inputs, is_packed) ||
         std::ranges::any_of(node_.captures, is_packed);
}

Bindings NodeImport::ImportBody(const GraphProto& body, const Site& target,
                                const Bindings& arguments) const {
  Scope inner(scope_.model(), target.graph, scope_.frame());
  for (const std::string_view name : node_.captures) {
    Binding bound = scope_.Find(name, &node_);
    bound.tensor = target.Local(bound.tensor);
    inner.Bind(name, std::move(bound));
  }
  inner.AddInitializers(body);
  if (body.inputs.size() < arguments.size()) {
    Fail(Code::kCorruptModel, "its subgraph '{}' has {} inputs, and must have {}", body.name,
         body.inputs.size(), arguments.size());
  }
  for (size_t port = 0; port < arguments.size(); ++port) {
    inner.Bind(body.inputs[port].name, arguments[port]);
  }
  const Names outputs = NamesOf(body.outputs);
  inner.ImportNodes(scope_.model().NeededNodes(body.nodes, outputs, scope_.frame().opsets));
  Bindings results;
  for (const std::string_view name : outputs) results.push_back(inner.Find(name, nullptr));
  return results;
}

std::optional<Ints> ConstantInts(const Value* value) {
  if (value == nullptr || value->constant() == nullptr) return std::nullopt;
  return value->constant()->ToInts();
}

}  // namespace ge::onnx
