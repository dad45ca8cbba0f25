#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ops/op_call.h"

namespace ge {

// Appends nodes to a graph and infers each at once, so that every value that it returns has a type.
//
// Expressions that become tensors (Sizes) name symbols of earlier nodes. So a graph that holds such
// a ShapeValue is never inferred again, and its nodes that bind symbols are never replaced: only
// lowering keeps expansions, and it builds its graph anew, front to back, through a subclass.
class Builder {
 public:
  explicit Builder(Graph& graph) : graph_(graph) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  virtual ~Builder() = default;

  Graph& graph() const { return graph_; }

  std::vector<Value*> Add(NodeSpec spec);
  Value* Op(std::string type, std::vector<Value*> inputs, Attrs attrs = {});  // The first output.

  // Adds the nodes of a composite's expansion, under its name. `node` itself stays as it is.
  std::vector<Value*> Expand(Node& node);

  Value* Const(Tensor value);
  Value* Scalar(DataType dtype, double value);
  Value* IntScalar(DataType dtype, int64_t value);
  // An int64 vector, or scalar, with these contents.
  Value* Sizes(const Dims& values);
  Value* Size(Expr value);
  // The reverse: see OpCall::ReadInts.
  Dims ReadInts(Value* value);

  // These return `x` itself where they would change nothing.
  Value* Cast(Value* x, DataType dtype);
  Value* Reshape(Value* x, const Dims& dims);  // The sizes are literal: no -1, and 0 means 0.
  Value* Transpose(Value* x, const Ints& perm);
  Value* BroadcastTo(Value* x, const Dims& dims);
  // `size` elements of one axis: those at start, start + step and so on.
  Value* Slice(Value* x, size_t axis, Expr start, Expr size, Expr step = 1);
  Value* Concat(std::vector<Value*> parts, size_t axis);
  // 0, 1, ... count - 1 as int64.
  Value* Iota(Expr count);
  // `type` is ReduceSum, ReduceProd, ReduceMax, ReduceMin or ReduceMean. No axes reduce nothing.
  Value* Reduce(std::string type, Value* x, const Ints& axes, bool keep_dims);

 protected:
  // Given each node as it is added; returns the values that stand for its outputs. A subclass may
  // fold, merge or expand the node here, and remove it.
  virtual std::vector<Value*> Finish(Node& node);

  std::string origin_;  // What new nodes are named: the node that is being expanded.

 private:
  Value* ShapeValue(const Dims& values, Ints shape);

  Graph& graph_;
  std::unordered_map<Expr, Value*, ExprHash> binders_;
};

// What a composite's expansion reads and builds with.
class Expansion final : public OpCall {
 public:
  Expansion(Node& node, Builder& builder) : OpCall(node), builder_(builder) {}

  Builder& builder() const { return builder_; }
  Dims ReadInts(size_t port) override;
  void AddCheck(Check check) override { builder_.graph().AddCheck(std::move(check)); }

 private:
  Builder& builder_;
};

}  // namespace ge
