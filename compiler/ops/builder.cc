#include "compiler/ops/builder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

// Restores the builder's origin however an expansion ends.
struct OriginScope {
  std::string& origin;
  std::string outer;
  ~OriginScope() { origin = std::move(outer); }
};

}  // namespace

std::vector<Value*> Builder::Add(NodeSpec spec) {
  if (spec.name.empty()) spec.name = origin_;
  return Finish(graph_.AddNode(std::move(spec)));
}

// A subclass whose graph needs no anchors (see ShapeValue) saves looking for them by not calling
// this.
std::vector<Value*> Builder::Finish(Node& node) {
  InferNode(node);
  if (node.output_count() == 0) return {};
  for (const ElementBinding& read : node.shape_info().reads)
    binders_.insert_or_assign(read.symbol, node.output());
  for (const Expr size : node.shape_info().result_sizes)
    binders_.insert_or_assign(size, node.output());
  return node.outputs();
}

Value* Builder::Op(std::string type, std::vector<Value*> inputs, Attrs attrs) {
  return Add({.type = std::move(type), .inputs = std::move(inputs), .attrs = std::move(attrs)})
      .at(0);
}

std::vector<Value*> Builder::Expand(Node& node) {
  const OriginScope scope = {origin_, std::exchange(origin_, node.name())};
  Expansion expansion(node, *this);
  if (!node.def().expand) expansion.Fail(rt2::Code::kUnsupported, "its op has no implementation");
  VerifyNode(node);
  std::vector<Value*> results = node.def().expand(expansion);
  if (results.size() != node.output_count()) {
    expansion.Fail(rt2::Code::kInvalidGraph,
                   "it has {} outputs, but its inputs and attributes give {}", node.output_count(),
                   results.size());
  }
  return results;
}

Value* Builder::Const(Tensor value) {
  Attrs attrs;
  attrs.emplace("value", std::move(value));
  return Op("Const", {}, std::move(attrs));
}

Value* Builder::Scalar(DataType dtype, double value) {
  return Const(Tensor::FromFloats(dtype, {}, {&value, 1}));
}

Value* Builder::IntScalar(DataType dtype, int64_t value) {
  return Const(Tensor::FromInts(dtype, {}, {&value, 1}));
}

Value* Builder::ShapeValue(const Dims& values, Ints shape) {
  if (const std::optional<Ints> constants = Constants(values)) {
    return Const(Tensor::FromInts(DataType::kInt64, std::move(shape), *constants));
  }
  // Edges from the nodes that bind the symbols keep those nodes alive, and ahead of this one.
  std::vector<Value*> anchors;
  for (const Expr symbol : binders_.empty() ? Dims() : SymbolsOf(values)) {
    const auto binder = binders_.find(symbol);
    if (binder != binders_.end() && std::ranges::count(anchors, binder->second) == 0) {
      anchors.push_back(binder->second);
    }
  }
  return Op("ShapeValue", std::move(anchors), {{"values", values}, {"shape", std::move(shape)}});
}

Value* Builder::Sizes(const Dims& values) {
  return ShapeValue(values, {static_cast<int64_t>(values.size())});
}

Value* Builder::Size(Expr value) { return ShapeValue({value}, {}); }

Dims Builder::ReadInts(Value* value) {
  if (const Tensor* constant = value->constant()) return ToDims(constant->ToInts());
  if (std::optional<Dims> elements = value->elements()) return *std::move(elements);
  if (value->producer().type() == "ConcatD" && value->rank() == 1) {
    // Shapes are often joined from parts of which some are known.
    Dims elements;
    for (Value* part : value->producer().inputs()) {
      const Dims more = part->dims()[0] == 0 ? Dims() : ReadInts(part);
      elements.insert(elements.end(), more.begin(), more.end());
    }
    return elements;
  }
  const Value* read = Op("ReadInts", {value});
  if (std::optional<Dims> elements = read->elements()) return *std::move(elements);
  Dims symbols;
  for (const ElementBinding& binding : read->producer().shape_info().reads)
    symbols.push_back(binding.symbol);
  return symbols;
}

Value* Builder::Cast(Value* x, DataType dtype) {
  return x->dtype() == dtype ? x : Op("Cast", {x}, {{"dst_type", dtype}});
}

Value* Builder::Reshape(Value* x, const Dims& dims) {
  if (x->dims() == dims) return x;
  Dims literal;
  for (const Expr size : dims) literal.push_back(Max(size, 0));
  return Op("Reshape", {x, Sizes(literal)}, {{"allowzero", 1}});
}

Value* Builder::Transpose(Value* x, const Ints& perm) {
  Ints unchanged(x->rank());
  std::iota(unchanged.begin(), unchanged.end(), 0);
  return perm == unchanged ? x : Op("Transpose", {x, Sizes(ToDims(perm))});
}

Value* Builder::BroadcastTo(Value* x, const Dims& dims) {
  return x->dims() == dims ? x : Op("BroadcastTo", {x, Sizes(dims)});
}

Value* Builder::Slice(Value* x, size_t axis, Expr start, Expr size, Expr step) {
  if (start == 0 && step == 1 && size == x->dims().at(axis)) return x;
  Dims starts(x->rank(), 0);
  Dims sizes = x->dims();
  Dims steps(x->rank(), 1);
  starts.at(axis) = start;
  sizes[axis] = size;
  steps[axis] = step;
  return Op("Window", {x, Sizes(starts), Sizes(sizes), Sizes(steps)});
}

Value* Builder::Concat(std::vector<Value*> parts, size_t axis) {
  if (parts.size() == 1) return parts[0];
  const Attrs attrs = {{"concat_dim", static_cast<int64_t>(axis)},
                       {"N", static_cast<int64_t>(parts.size())}};
  return Op("ConcatD", std::move(parts), attrs);
}

Value* Builder::Iota(Expr count) { return Op("Iota", {Size(count)}); }

Value* Builder::Reduce(std::string type, Value* x, const Ints& axes, bool keep_dims) {
  if (axes.empty()) return x;
  return Op(std::move(type), {x, Sizes(ToDims(axes))}, {{"keep_dims", keep_dims}});
}

Dims Expansion::ReadInts(size_t port) {
  if (std::optional<Dims> known = KnownInts(port)) return *std::move(known);
  return builder_.ReadInts(input(port));
}

}  // namespace ge
