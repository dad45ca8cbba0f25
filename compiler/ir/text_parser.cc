#include <algorithm>
#include <unordered_map>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ir/text_form.h"
#include "compiler/ir/text_scanner.h"
#include "compiler/ir/text_sizes.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/limits.h"

namespace ge {
namespace {

using rt2::Text;
using Kind = TextScanner::Kind;

template <class Number>
Number TakeNumber(TextScanner& in) {
  const std::optional<Number> number = in.AsNumber<Number>();
  if (!number) in.FailExpecting("a number of this type");
  in.Take();
  return *number;
}

// Items with commas between, up to and including `close`.
template <class ParseItem>
void ParseList(TextScanner& in, std::string_view close, ParseItem parse_item) {
  while (!in.Accept(close)) {
    parse_item();
    if (!in.At(close)) in.Expect(",");
  }
}

std::optional<DataType> AsDataType(const TextScanner& in) {
  return in.kind() == Kind::kWord ? rt2::DataTypeNamed(in.token()) : std::nullopt;
}

DataType TakeDataType(TextScanner& in) {
  const std::optional<DataType> dtype = AsDataType(in);
  if (!dtype) in.FailExpecting("an element type such as float32");
  in.Take();
  return *dtype;
}

Tensor ParseTensor(TextScanner& in, DataType dtype) {
  Ints shape;
  in.Expect("[");
  ParseList(in, "]", [&] { shape.push_back(TakeNumber<int64_t>(in)); });
  in.Expect("{");
  if (in.At("...")) in.Fail("the values of this constant were left out of the text");
  std::vector<double> floats;
  Ints ints;
  ParseList(in, "}", [&] {
    if (dtype == DataType::kDouble) return floats.push_back(TakeNumber<double>(in));
    if (IsFloat(dtype)) return floats.push_back(TakeNumber<float>(in));
    ints.push_back(dtype == DataType::kUint64 ? static_cast<int64_t>(TakeNumber<uint64_t>(in))
                                              : TakeNumber<int64_t>(in));
  });
  if (std::cmp_not_equal(floats.size() + ints.size(), ElementCount(shape))) {
    in.Fail(Text("the constant before this has {} values, but its shape holds {}",
                 floats.size() + ints.size(), ElementCount(shape)));
  }
  return IsFloat(dtype) ? Tensor::FromFloats(dtype, shape, floats)
                        : Tensor::FromInts(dtype, shape, ints);
}

template <class Item>
std::optional<Attr> ListOf(const std::vector<Attr>& items, AttrType item_type) {
  std::vector<Item> list;
  for (const Attr& item : items) {
    const bool widens = item_type == AttrType::kFloat && TypeOf(item) == AttrType::kInt;
    if (TypeOf(item) != item_type && !widens) return std::nullopt;
    list.push_back(std::get<Item>(*Coerce(item, item_type)));
  }
  return list;
}

Attr ParseAttr(TextScanner& in, int depth = 0) {
  if (in.kind() == Kind::kString) return in.Take();
  if (in.At("true") || in.At("false")) return in.Take() == "true";
  if (in.AsNumber<int64_t>()) return TakeNumber<int64_t>(in);
  if (in.AsNumber<double>()) return TakeNumber<double>(in);
  if (AsDataType(in)) {
    const DataType dtype = TakeDataType(in);
    return in.At("[") ? Attr(ParseTensor(in, dtype)) : Attr(dtype);
  }
  if (depth == 2 || !in.Accept("[")) in.FailExpecting("the value of an attribute");
  std::vector<Attr> items;
  ParseList(in, "]", [&] { items.push_back(ParseAttr(in, depth + 1)); });
  for (const std::optional<Attr>& list :
       {ListOf<int64_t>(items, AttrType::kInt), ListOf<double>(items, AttrType::kFloat),
        ListOf<bool>(items, AttrType::kBool), ListOf<std::string>(items, AttrType::kString),
        ListOf<DataType>(items, AttrType::kDataType), ListOf<Ints>(items, AttrType::kInts)}) {
    if (list) return *list;
  }
  in.Fail("the items of the list before this are not of one type");
}

class GraphParser {
 public:
  GraphParser(TextScanner& in, int depth) : in_(in), depth_(depth) {}

  std::unique_ptr<Graph> Parse() {
    if (depth_ > rt2::kMaxBlockNesting)
      in_.Fail(Text("graphs nest at most {} deep", rt2::kMaxBlockNesting));
    in_.Expect("graph");
    graph_ = std::make_unique<Graph>(in_.AtName() ? in_.Take() : "graph");
    in_.Expect("(");
    ParseList(in_, ")", [&] { ParseInput(); });
    in_.Expect("{");
    while (!in_.Accept("return")) ParseStatement();
    std::vector<Value*> outputs;
    std::vector<std::string> names;
    ParseList(in_, "}", [&] {
      outputs.push_back(TakeValue());
      names.push_back(in_.Accept("as") ? in_.TakeName() : outputs.back()->name());
    });
    graph_->SetOutputs(std::move(outputs), std::move(names));
    return std::move(graph_);
  }

 private:
  void Define(const std::string& name, Value& value) {
    if (!values_.emplace(name, &value).second)
      in_.Fail(Text("'{}' was defined twice before this", name));
    graph_->SetName(value, name);
  }

  Value* TakeValue() {
    if (!in_.AtName()) in_.FailExpecting("the name of a value");
    const auto found = values_.find(in_.token());
    if (found == values_.end())
      in_.Fail(Text("'{}' is not defined above in this graph", in_.token()));
    in_.Take();
    return found->second;
  }

  void ParseInput() {
    const std::string name = in_.TakeName();
    in_.Expect(":");
    TensorType type = {TakeDataType(in_)};
    std::vector<std::string> hints;
    in_.Expect("[");
    if (!in_.Accept("*")) type.dims.emplace();
    ParseList(in_, "]", [&] {
      if (!type.dims) in_.FailExpecting("']'");
      const bool open = in_.AtName() || in_.At("?");
      hints.push_back(in_.AtName() ? in_.token() : "");
      if (!open && in_.AsNumber<int64_t>().value_or(-1) < 0)
        in_.FailExpecting("a size, a name or '?'");
      type.dims->push_back(open ? InputSize(name, type.dims->size()) : *in_.AsNumber<int64_t>());
      in_.Take();
    });
    Value& input = *graph_->AddInput(name, std::move(type));
    Define(name, input);
    if (std::ranges::count(hints, "") != std::ssize(hints)) {
      graph_->SetAttr(input.producer(), Graph::kDimNames, std::move(hints));
    }
  }

  bool NextIs(std::string_view bare) const {
    TextScanner ahead = in_;
    ahead.Take();
    return ahead.At(bare);
  }

  std::vector<std::string> ParseResults() {
    std::vector<std::string> results;
    if (NextIs("(")) return results;
    ParseList(in_, "=", [&] { results.push_back(in_.TakeName()); });
    return results;
  }

  void ParseArgument(NodeSpec& spec) {
    if (in_.AtName() && NextIs("=")) {
      std::string key = in_.Take();
      in_.Take();
      const AttrDef* def = spec.def->FindAttr(key);
      const bool holds_sizes = def != nullptr && def->type == AttrType::kExprs;
      spec.attrs[std::move(key)] = holds_sizes ? ParseSizes(in_) : ParseAttr(in_);
    } else if (AsDataType(in_)) {
      spec.inputs.push_back(graph_->AddConst(ParseTensor(in_, TakeDataType(in_))));
    } else {
      spec.inputs.push_back(in_.Accept("_") ? nullptr : TakeValue());
    }
  }

  std::shared_ptr<const OpDef> TakeOp() {
    if (!in_.AtName()) in_.FailExpecting("an op, or 'return'");
    std::shared_ptr<const OpDef> def;
    try {
      def = OperatorFactory::Get(in_.token());
    } catch (const rt2::Error& error) {
      in_.Fail(error.what());
    }
    in_.Take();
    return def;
  }

  void ParseControlEdges(Node& node) {
    do {
      const auto resultless = resultless_.find(in_.token());
      if (resultless != resultless_.end()) in_.Take();
      graph_->AddControlEdge(
          resultless != resultless_.end() ? *resultless->second : TakeValue()->producer(), node);
    } while (in_.Accept(","));
  }

  void ParseStatement() {
    const std::vector<std::string> results = ParseResults();
    NodeSpec spec = {.output_count = results.size(), .def = TakeOp()};
    in_.Expect("(");
    ParseList(in_, ")", [&] { ParseArgument(spec); });
    if (!results.empty()) spec.name = results[0];
    if (in_.Accept("named")) spec.name = in_.TakeName();
    while (in_.At("graph")) spec.subgraphs.push_back(GraphParser(in_, depth_ + 1).Parse());
    Node& node = graph_->AddNode(std::move(spec));
    if (in_.Accept("after")) ParseControlEdges(node);
    for (size_t port = 0; port < results.size(); ++port) Define(results[port], *node.output(port));
    if (results.empty()) resultless_[node.name()] = &node;
  }

  TextScanner& in_;
  int depth_;
  std::unique_ptr<Graph> graph_;
  std::unordered_map<std::string, Value*> values_;
  std::unordered_map<std::string, Node*> resultless_;  // Control edges name these by node name.
};

}  // namespace

std::unique_ptr<Graph> ParseGraph(std::string_view text) {
  TextScanner in(text, "the graph's text");
  std::unique_ptr<Graph> graph = GraphParser(in, 0).Parse();
  if (in.kind() != Kind::kEnd) in.FailExpecting("the end");
  return graph;
}

}  // namespace ge
