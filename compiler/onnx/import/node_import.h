#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/onnx/import/scope.h"
#include "compiler/onnx/import/site.h"
#include "runtime_rt2/base/error.h"

namespace ge::onnx {

struct OpImport;

// One ONNX node as its rule sees it. An attribute is taken once, and one that nothing takes is an
// error, so an attribute that we do not know never goes unnoticed.
class NodeImport {
 public:
  NodeImport(Scope& scope, const NodeProto& node);

  std::vector<Binding> Apply(const OpImport& import);

  Graph& graph() const { return scope_.graph(); }
  int64_t opset() const { return OpsetOf(node_, scope_.frame().opsets); }
  std::string_view onnx_type() const { return node_.type; }
  const std::string& target() const { return target_; }  // Its op in op_names.cc.
  std::string name() const { return scope_.NameOf(node_); }
  Site site() const { return {scope_.model(), graph(), name(), Label(node_)}; }

  size_t input_count() const { return node_.inputs.size(); }
  const Binding& binding(size_t port) const;
  Value* optional(size_t port) const;  // Null if it is absent.
  Value* input(size_t port) const;
  Values inputs() const;
  size_t output_count() const { return node_.outputs.size(); }
  bool wants(size_t port) const { return port < output_count() && !node_.outputs[port].empty(); }

  // These infer the graph so far, so a rule asks only where it must. In a subgraph, the answer is
  // often unknown.
  const TensorType& TypeOf(Value* value) const { return scope_.model().TypeOf(*value); }
  std::optional<int64_t> RankOf(Value* value) const;
  // The type that these operands share. It is undefined if that is not known yet.
  DataType SharedType(const Values& operands) const;
  NarrowTypes& narrow_types() const { return scope_.model().narrow_types(); }
  // ONNX's number for the type of an input of under 8 bits.
  std::optional<int64_t> NarrowTypeOf(size_t port) const;

  bool Has(std::string_view key) const { return attributes_.contains(key); }
  template <class T>
  std::optional<T> Peek(std::string_view key) const {
    const std::optional<Attr> value = Has(key) ? attributes_.at(key)->value : std::nullopt;
    return value && std::holds_alternative<T>(*value) ? std::optional(std::get<T>(*value))
                                                      : std::nullopt;
  }
  Attr Take(std::string_view key);
  template <class T>
  T Take(std::string_view key) {
    return std::get<T>(TakeAs(key, ge::TypeOf(Attr(T()))));
  }
  template <class T>
  T Take(std::string_view key, T otherwise) {
    return Has(key) ? Take<T>(key) : std::move(otherwise);
  }
  int64_t TakeInt(std::string_view key, int64_t otherwise) { return Take(key, otherwise); }
  void Ignore(std::string_view key) { attributes_.erase(key); }

  // Adds the node that bears the ONNX node's name, and makes its outputs the results. It takes
  // each attribute that is left and that the op's schema has.
  void Emit(NodeSpec spec);
  void Emit(std::string type, Values inputs, Attrs attrs = {});
  // Any other node. Then also reads the first result, and replaces it.
  Value* Helper(std::string type, Values inputs, Attrs attrs = {});
  void Then(std::string type, Values more_inputs, Attrs attrs = {});
  Value* result(size_t port) const { return results_.at(port).tensor; }
  void SetResult(size_t port, Binding result);

  Value* Const(Tensor value) { return graph().AddConst(std::move(value)); }
  Value* IntList(const Ints& values, DataType dtype = DataType::kInt64);
  Value* IntScalar(int64_t value, DataType dtype = DataType::kInt64);
  Value* FloatScalar(double value);
  Value* SizeOfAxis(Value* x, int64_t axis);  // An int64 vector of one.
  Value* AxesOf(Value* x, bool reversed, DataType dtype);

  const GraphProto& TakeGraph(std::string_view key);
  // Among its inputs, or what its subgraphs read from outside.
  bool ReadsPackedSequence() const;
  std::optional<TypeProto> TakeType(std::string_view key);
  // Returns the outputs of `body`.
  Bindings ImportBody(const GraphProto& body, const Site& target, const Bindings& arguments) const;

  template <class... Args>
  [[noreturn]] void Fail(rt2::Code code, fmt::format_string<const Args&...> pattern,
                         const Args&... args) const {
    throw rt2::Error(code, "{}: {}", Label(node_), rt2::Text<Args...>(pattern, args...));
  }

 private:
  const AttributeProto& TakeProto(std::string_view key);
  Attr TakeAs(std::string_view key, AttrType type);

  Scope& scope_;
  const NodeProto& node_;
  std::string target_;
  Attributes attributes_;
  std::vector<Binding> results_;
};

std::optional<Ints> ConstantInts(const Value* value);

}  // namespace ge::onnx
