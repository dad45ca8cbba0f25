// Builds a core graph: one that holds only the ops that have a lowering.
//
// Each node that is added is expanded if it is composite, inferred, simplified, folded, and merged
// with an equal one. So in a core graph
// - no node reads a value just for its shape, and one whose elements are known is a Const or a
//   ShapeValue;
// - only ReadInts reads sizes from a tensor, and all checks belong to the graph, so a node can be
//   replaced with no care for either, unless it has result sizes;
// - dense ops take no 16-bit floats: Casts surround them.
#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/options.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/equal_nodes.h"

namespace ge {

// What the core graphs of one model share.
struct CoreContext {
  const LoweringOptions& options;
  ConstantEvaluator evaluator;
  ConstantNumbers constants;
  // What the symbols of the graphs that are being rebuilt stand for now, innermost graph last.
  std::vector<std::unordered_map<Expr, Expr, ExprHash>> renamings;
  Dims trips;  // Of the loops whose bodies are being built, outermost first.
  int graph_count = 0;
  int rank_splits = 0;
};

class CoreBuilder final : public Builder {
 public:
  // `graph` is empty, or a core graph to which more is added.
  CoreBuilder(Graph& graph, CoreContext& context);

  CoreContext& context() const { return context_; }
  const LoweringOptions& options() const { return context_.options; }

  // A Const or a ShapeValue.
  Value* Known(DataType dtype, const Ints& shape, const Dims& elements);
  // The same constant as one of another core graph.
  Value* CopyConstant(const Value& constant);

  // What the nodes that are added without a name are called from now on.
  void set_origin(const std::string& name) { origin_ = name; }

  void RemoveDeadNodes();  // The graph must have its outputs.

 private:
  std::vector<Value*> Finish(Node& node) override;
  std::vector<Value*> Resolve(Node& node);
  std::vector<Value*> WithSizesRead(const Node& node);
  std::vector<Value*> Folded(Node& node);
  std::vector<Value*> Merged(Node& constant);
  void InferAndTakeChecks(Node& node);
  Value* KnownResult(const Node& node);

  CoreContext& context_;
  EqualNodes equal_nodes_;
  tsl::robin_map<uint32_t, Node*> constants_;  // By number.
};

// CopyOf(node), with its inputs.
NodeSpec WithInputs(const Node& node);

// An attribute (strings) by which a fused node names, for the profile, the nodes that it stands
// for.
inline constexpr std::string_view kFusedNodes = "_fused_nodes";
// Those names, or else the node's own.
std::span<const std::string> SourceNames(const Node& node);

}  // namespace ge
