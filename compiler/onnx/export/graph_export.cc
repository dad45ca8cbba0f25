#include "compiler/onnx/export/graph_export.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ops/expander.h"
#include "compiler/ops/liveness.h"
#include "runtime_rt2/base/error.h"

namespace ge::onnx {
namespace {

using rt2::Code;
using rt2::Error;
using Kind = Expr::Kind;

// ONNX lacks the internal ops, so one that has a formula is written as that, though it is core.
bool HasFormula(const Node& node) {
  return IsComposite(node) || (node.def().internal && node.def().expand);
}

// An expansion can compute only with what its inputs tell it, so each open size becomes a symbol.
class Placeholders {
 public:
  explicit Placeholders(Graph& graph) : graph_(graph) {}

  Value* For(const Value& value) {
    if (value.constant() != nullptr)
      return Typed(graph_.AddConst(*value.constant(), value.name()), value);
    const std::optional<Dims> elements = value.elements();
    if (const std::optional<Ints> known = elements ? Constants(*elements) : std::nullopt) {
      return graph_.AddConst(Tensor::FromInts(value.dtype(), *Constants(value.dims()), *known));
    }
    inputs_.push_back(&value);
    return Typed(graph_.AddInput("", {}), value);
  }
  const std::vector<const Value*>& inputs() const { return inputs_; }

 private:
  Value* Typed(Value* placeholder, const Value& value) {
    TensorType type = value.type();
    for (size_t axis = 0; type.dims && axis < type.dims->size(); ++axis) {
      Expr& size = (*type.dims)[axis];
      if (size.is_constant()) continue;
      size = symbols_.try_emplace(size, Expr::Symbol(rt2::Text("size{}", symbols_.size())))
                 .first->second;
    }
    graph_.SetType(*placeholder, type);
    return placeholder;
  }

  Graph& graph_;
  std::vector<const Value*> inputs_;
  std::unordered_map<Expr, Expr, ExprHash> symbols_;
};

}  // namespace

Strings GraphExport::Write(const Graph& graph, const Strings& inputs) {
  for (const Node* input : graph.InputNodes()) {
    SetName(*input->output(), inputs.at(input->attr<int64_t>("index")));
    NoteSizes(*input);
    const Dims elements = input->output()->elements().value_or(Dims());  // As a trip's number.
    for (int64_t i = 0; i < std::ssize(elements); ++i)
      sources_.emplace(elements[i], Source{input->output(), i, true});
  }
  for (const Node* node : FindLiveNodes(graph, keeps_binders_ ? BindsSymbols : nullptr).live) {
    if (node->type() == "Data" || node->type() == "Const" || node == graph.net_output()) continue;
    WriteNode(*node);
    NoteSizes(*node);
  }
  Strings outputs;
  for (const Value* value : graph.outputs()) outputs.push_back(NameOf(value));
  return outputs;
}

std::string GraphExport::NameOf(const Value* value) {
  if (value == nullptr) return "";
  if (value->constant() != nullptr) return model_.Constant(*value->constant(), value->name());
  return names_.at(value);
}

void GraphExport::Emit(const Node& node, NodeRecord record, size_t output_count) {
  while (!record.inputs.empty() && record.inputs.back().empty()) record.inputs.pop_back();
  record.name = model_.NewNodeName(node.name());
  for (size_t port = 0; port < std::min(output_count, node.output_count()); ++port) {
    const Value* value = node.output(port);
    record.outputs.push_back(model_.NewName(value->name().empty() ? node.name() : value->name()));
    SetName(*value, record.outputs.back());
  }
  writer_.AddNode(record);
}

std::string GraphExport::Helper(std::string type, Strings inputs, Attrs attrs) {
  std::string output = model_.NewName(type);
  std::string name = model_.NewNodeName(type);
  writer_.AddNode(
      {std::move(type), std::move(inputs), std::move(attrs), {output}, std::move(name)});
  return output;
}

std::string GraphExport::AsInt64(const Value* value) {
  if (value == nullptr || value->dtype() == DataType::kInt64) return NameOf(value);
  if (const Tensor* constant = value->constant()) {
    return model_.Constant(
        Tensor::FromInts(DataType::kInt64, constant->shape(), constant->ToInts()));
  }
  return Helper("Cast", {NameOf(value)}, {{"to", DataType::kInt64}});
}

std::string GraphExport::Sizes(const Dims& values) {
  if (const std::optional<Ints> known = Constants(values)) {
    return model_.Constant(Tensor::FromInts(DataType::kInt64, {std::ssize(*known)}, *known));
  }
  Strings parts;
  for (const Expr value : values) parts.push_back(SizeOf(value));
  return parts.size() == 1 ? parts[0] : Helper("Concat", parts, {{"axis", 0}});
}

void GraphExport::WriteNode(const Node& node) {
  for (const ElementBinding& read : node.shape_info().reads) {
    sources_.emplace(read.symbol, Source{node.input(read.input), read.element, true});
  }
  if (WriteForm(*this, node)) return;
  if (node.Is("Forest")) {
    throw Error(Code::kUnsupported,
                "{} cannot be exported, since its trees are packed; give other runtimes the "
                "original file, or end the model before the trees (--out_nodes)",
                node.Label());
  }
  if (!HasFormula(node)) {
    throw Error(Code::kUnsupported, "{} cannot be exported: ONNX has no op for it{}", node.Label(),
                node.def().custom != nullptr
                    ? "; give it a body with @register_op_body or a DecomposePass"
                    : " in this form");
  }
  WriteExpansion(node);
}

void GraphExport::WriteExpansion(const Node& node) {
  Graph scratch;
  scratch.SetSymbolScope("x");
  Placeholders placeholders(scratch);
  NodeSpec spec = CopyOf(node);
  for (const Value* input : node.inputs())
    spec.inputs.push_back(input != nullptr ? placeholders.For(*input) : nullptr);
  const std::vector<Value*> results =
      Expander(scratch, HasForm).Replace(scratch.AddNode(std::move(spec)));

  std::vector<const Value*> read;
  std::vector<Value*> outputs;
  for (const Value* output : node.outputs()) {
    if (output->uses().empty()) continue;
    read.push_back(output);
    outputs.push_back(results[output->port()]);
  }
  scratch.SetOutputs(outputs);
  Strings inputs;
  for (const Value* input : placeholders.inputs()) inputs.push_back(NameOf(input));
  const Strings names = GraphExport(model_, writer_).Write(scratch, inputs);
  for (size_t i = 0; i < read.size(); ++i) SetName(*read[i], names[i]);
}

void GraphExport::NoteSizes(const Node& node) {
  for (const Value* output : node.outputs()) {
    if (!output->type().dims || !names_.contains(output)) continue;
    for (int64_t axis = 0; axis < std::ssize(output->dims()); ++axis) {
      sources_.emplace(output->dims()[axis], Source{output, axis, false});
    }
  }
}

const std::string& GraphExport::SizeOf(Expr expr) {
  if (const auto found = sizes_.find(expr); found != sizes_.end()) return found->second;
  std::string name = ComputeSize(expr);
  return sizes_[expr] = std::move(name);
}

std::string GraphExport::ComputeSize(Expr expr) {
  if (expr.is_constant()) return Sizes({expr});
  if (const auto found = sources_.find(expr); found != sources_.end()) {
    const auto [value, index, is_element] = found->second;
    if (!is_element)
      return Helper("Shape", {NameOf(value)}, {{"start", index}, {"end", index + 1}});
    return Helper("Gather", {Helper("Reshape", {AsInt64(value), SizeOf(-1)}), SizeOf(index)});
  }
  Strings x;
  for (const Expr operand : expr.operands()) x.push_back(SizeOf(operand));
  const auto chain = [&](const char* type) {
    std::string result = x[0];
    for (size_t i = 1; i < x.size(); ++i) result = Helper(type, {result, x[i]});
    return result;
  };
  const auto unless = [&](const std::string& value, int64_t is, const std::string& instead) {
    return Helper("Where", {Helper("Equal", {value, SizeOf(is)}), instead, value});
  };
  switch (expr.kind()) {
    case Kind::kSum:
      return chain("Add");
    case Kind::kProduct:
      return chain("Mul");
    case Kind::kMin:
      return Helper("Min", x);
    case Kind::kMax:
      return Helper("Max", x);
    case Kind::kFloorMod:
    case Kind::kFloorDiv: {
      // A division that is not chosen may be by zero, and must not stop the run.
      const std::string divisor =
          expr.operands()[1].is_constant() ? x[1] : unless(x[1], 0, SizeOf(1));
      const std::string rest = Helper("Mod", {x[0], divisor});
      return expr.kind() == Kind::kFloorMod ? rest
                                            : Helper("Div", {Helper("Sub", {x[0], rest}), divisor});
    }
    case Kind::kBroadcast:
      for (size_t i = 1; i < x.size(); ++i) x[0] = unless(x[0], 1, x[i]);
      return x[0];
    case Kind::kEqual:
    case Kind::kLess:
      return Helper("Cast", {chain(expr.kind() == Kind::kEqual ? "Equal" : "Less")},
                    {{"to", DataType::kInt64}});
    case Kind::kSelect:
      return Helper("Where", {Helper("Cast", {x[0]}, {{"to", DataType::kBool}}), x[1], x[2]});
    default:
      if (outer_ != nullptr) return outer_->SizeOf(expr);
      throw Error(Code::kInternal, "the size {} has no source in the exported graph",
                  ToString(expr));
  }
}

}  // namespace ge::onnx
