#include "compiler/ops/inference.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/ir/not_yet_known.h"
#include "compiler/ir/op_def.h"
#include "compiler/ir/prefetch.h"
#include "compiler/ops/builder.h"
#include "runtime_rt2/base/interruption.h"
#include "runtime_rt2/format/limits.h"

namespace ge {
namespace {

using rt2::Code;

bool KeepsItsTypes(const Node& node) {
  const Attr* locked = node.FindAttr(kShapeLocked);
  return node.Is("Data") || (locked != nullptr && Coerce(*locked, AttrType::kBool) == Attr(true));
}

// Most nodes of a model are constants, which the graph has typed already.
bool IsTypedConst(const Node& node) {
  const Tensor* value =
      node.inputs().empty() && node.output_count() == 1 ? node.output()->constant() : nullptr;
  if (value == nullptr || value->shape().size() > rt2::kMaxRank) return false;
  const TensorType& type = node.output()->type();
  return type.dtype == value->dtype() && type.dims &&
         std::ranges::equal(*type.dims, value->shape(),
                            [](Expr size, int64_t stored) { return size == stored; });
}

void SetKeepingFormats(Value& value, TensorType type, std::optional<Dims> elements) {
  value.producer().graph().SetType(
      value, {type.dtype, std::move(type.dims), value.type().format, value.type().origin_format},
      std::move(elements));
}

// Its graph is read for types alone, and is never pruned or sorted.
class TypingBuilder final : public Builder {
 public:
  using Builder::Builder;

 private:
  std::vector<Value*> Finish(Node& node) override {
    InferNode(node);
    return node.outputs();
  }
};

// What stands for `value` in the graph where a composite is expanded to learn its types.
Value* Placeholder(Graph& scratch, const Value* value) {
  if (value == nullptr) return nullptr;
  const Tensor* constant = value->constant();
  Value* placeholder = constant != nullptr ? scratch.AddConst(*constant) : scratch.AddInput("", {});
  scratch.SetType(*placeholder, value->type(),
                  constant != nullptr ? std::nullopt : value->elements());
  return placeholder;
}

}  // namespace

Inference::Inference(Node& node)
    : OpCall(node), types_(node.output_count()), elements_(node.output_count()) {}

void Inference::SetOutput(size_t port, DataType dtype, std::optional<Dims> dims,
                          std::optional<Dims> elements) {
  if (port >= types_.size()) Fail(Code::kInvalidGraph, "it has no output {}", port);
  if (dims) {
    if (dims->size() > rt2::kMaxRank) {
      Fail(Code::kLimitExceeded, "its result has rank {}; the limit is {}", dims->size(),
           rt2::kMaxRank);
    }
    for (Expr& size : *dims) {
      if (size.constant() > kSizeBounds.max) {
        Fail(Code::kLimitExceeded, "its result has the size {}; the limit is {}", ToString(size),
             kSizeBounds.max);
      }
      if (size.bounds().min >= 0) continue;
      // Later rules can then rely on every size being provably at least 0.
      Require(LessEqual(0, size), "its result would have the negative size {}", {size});
      size = Max(size, 0);
    }
  }
  if (elements && elements->size() > Value::kMaxElements) elements.reset();
  types_[port] = {dtype, std::move(dims)};
  elements_[port] = std::move(elements);
}

Expr Inference::NewSize(Bounds bounds) {
  return shape_info_.result_sizes.emplace_back(
      Expr::Symbol(rt2::Text("{}n{}_{}", node_.graph().SymbolScope(), node_.id(),
                             shape_info_.result_sizes.size()),
                   bounds));
}

Dims Inference::ReadInts(size_t port) {
  if (std::optional<Dims> known = KnownInts(port)) return *std::move(known);
  const Value& value = *input(port);
  const Bounds bounds = value.dtype() == DataType::kBool ? Bounds{0, 1} : Bounds{};
  // Named after the value, so that all its readers agree on them.
  const std::string stem =
      rt2::Text("{}v{}_{}", node_.graph().SymbolScope(), value.producer().id(), value.port());
  const bool read_before = std::ranges::count(shape_info_.reads, port, &ElementBinding::input) > 0;
  Dims symbols(*Product(value.dims()).constant());
  for (uint32_t i = 0; i < symbols.size(); ++i) {
    symbols[i] = Expr::Symbol(rt2::Text("{}_{}", stem, i), bounds);
    if (!read_before) shape_info_.reads.push_back({symbols[i], static_cast<uint32_t>(port), i});
  }
  return symbols;
}

void Inference::InferByExpanding() {
  Graph scratch;
  scratch.SetSymbolScope(rt2::Text("{}n{}_", node_.graph().SymbolScope(), node_.id()));
  NodeSpec spec = CopyOf(node_);
  for (const Value* value : node_.inputs()) spec.inputs.push_back(Placeholder(scratch, value));
  const std::vector<Value*> results =
      TypingBuilder(scratch).Expand(scratch.AddNode(std::move(spec)));
  for (size_t port = 0; port < results.size(); ++port) {
    const Value& result = *results[port];
    SetOutput(port, result.dtype(), result.type().dims, result.elements());
  }
  shape_info_.checks = scratch.checks();
  bool binds_sizes = false;
  for (const Node* part : scratch.Nodes()) {
    binds_sizes = binds_sizes || !part->shape_info().reads.empty() ||
                  !part->shape_info().result_sizes.empty();
    shape_info_.checks.insert(shape_info_.checks.end(), part->shape_info().checks.begin(),
                              part->shape_info().checks.end());
  }
  if (binds_sizes) NameInnerSizes();
}

// Symbols that are bound inside an expansion or a branch mean nothing outside it, so a check on
// them could not be lowered. Each size that is made of them becomes a symbol that this node binds.
void Inference::NameInnerSizes() {
  Dims visible = shape_info_.result_sizes;
  for (const Value* input : node_.inputs()) {
    if (input == nullptr || input->constant() != nullptr) continue;
    for (const std::optional<Dims>& list : {input->type().dims, input->elements()}) {
      if (list) visible.insert(visible.end(), list->begin(), list->end());
    }
  }
  visible = SymbolsOf(visible);
  const std::unordered_set<Expr, ExprHash> outer(visible.begin(), visible.end());
  std::unordered_map<Expr, Expr, ExprHash> names;
  const auto rename = [&](std::optional<Dims>& list) {
    for (Expr& size : list ? std::span(*list) : std::span<Expr>()) {
      const auto is_outer = [&](Expr symbol) { return outer.contains(symbol); };
      if (std::ranges::all_of(SymbolsOf({&size, 1}), is_outer)) continue;
      const auto [name, is_new] = names.try_emplace(size);
      if (is_new) name->second = NewSize(size.bounds());
      size = name->second;
    }
  };
  for (TensorType& type : types_) rename(type.dims);
  for (std::optional<Dims>& elements : elements_) rename(elements);
}

void Inference::Commit() {
  for (size_t port = 0; port < types_.size(); ++port) {
    SetKeepingFormats(*node_.output(port), std::move(types_[port]), std::move(elements_[port]));
  }
  node_.graph().SetShapeInfo(node_, std::move(shape_info_));
}

void InferNode(Node& node) {
  if (IsTypedConst(node) && node.subgraph_count() == 0) return node.graph().MarkInferred(node);
  VerifyNode(node);
  if (KeepsItsTypes(node)) return;
  for (const Value* input : node.inputs()) {
    if (input == nullptr || input->dtype() != DataType::kUndefined) continue;
    throw NotYetKnown(rt2::Text("{}: the type of its input from {} is not known", node.Label(),
                                input->producer().Label()));
  }
  Inference inference(node);
  if (node.def().infer && !(node.def().expand_if && IsComposite(node))) {
    node.def().infer(inference);
    if (node.subgraph_count() > 0 && node.FindAttr(kSubgraphsTyped) == nullptr)
      inference.NameInnerSizes();
  } else {
    inference.InferByExpanding();
  }
  inference.Commit();
  // A subgraph may change unseen, and the cache must hear of each use of a user's rule.
  if (node.subgraph_count() == 0 && node.def().custom == nullptr) node.graph().MarkInferred(node);
}

bool TryInferNode(Node& node, OnError on_error) {
  rt2::ThrowIfInterrupted();
  try {
    InferNode(node);
    return true;
  } catch (const rt2::Error& error) {
    // A plug-in that fails would fail again, and each of its callbacks is to run once.
    const bool skipped = on_error == OnError::kSkip && error.code() != Code::kPluginFailed &&
                         error.code() != Code::kNoPython;
    if (!skipped && dynamic_cast<const NotYetKnown*>(&error) == nullptr) throw;
  }
  for (Value* output : node.outputs()) SetKeepingFormats(*output, {}, std::nullopt);
  node.graph().SetShapeInfo(node, {});
  return false;
}

void InferGraph(Graph& graph, OnError on_error) {
  const std::vector<NodeId> order = graph.SortedIds();
  // Inferring these may add their readers to the work.
  std::vector<Node*> changed;
  for (const NodeId id : order) {
    if (!graph.IsInferred(id)) changed.push_back(graph.Find(id));
  }
  size_t next = 0;
  for (const NodeId id : order) {
    if (graph.IsInferred(id)) continue;
    if (next < changed.size() && changed[next] == graph.Find(id)) PrefetchAfter(changed, next++);
    TryInferNode(*graph.Find(id), on_error);
  }
}

}  // namespace ge
