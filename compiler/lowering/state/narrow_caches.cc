#include "compiler/lowering/state/narrow_caches.h"

#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/precision/decisions.h"
#include "compiler/lowering/precision/lazy_builder.h"
#include "compiler/lowering/state/narrow_appends.h"
#include "compiler/lowering/state/outcomes.h"

namespace ge {
namespace {

constexpr size_t kKeys = 1, kValues = 2;

bool IsView(const Node& node) {
  return node.Is("Reshape") || node.Is("Transpose") || node.Is("Window") || node.Is("BroadcastTo");
}

bool IsNarrow(DataType dtype) { return IsFloat(dtype) && SizeOf(dtype) == 2; }

// The number format of each attention that reads `cache`, and float32 for any other reader.
void CollectFormats(const Value& cache, const Use& own, std::set<DataType>& formats) {
  for (const Use& use : cache.uses()) {
    if (use.node == own.node && use.port == own.port) continue;
    if (IsView(*use.node)) {
      CollectFormats(*use.node->output(), own, formats);
    } else {
      const bool attends =
          use.node->Is("FusedAttention") && (use.port == kKeys || use.port == kValues);
      formats.insert(attends ? NumberFormatOf(*use.node).value_or(DataType::kFloat)
                             : DataType::kFloat);
    }
  }
}

std::optional<DataType> NarrowTypeFor(Graph& model, StatePair pair) {
  const StateOutcome outcome = OutcomesOf(model, pair).front();
  if (outcome.graph != &model || !MatchInPlace(outcome) ||
      outcome.past->dtype() != DataType::kFloat || outcome.past->uses().size() != 1) {
    return std::nullopt;
  }
  std::set<DataType> formats;
  CollectFormats(outcome.next(), {.node = model.net_output(), .port = pair.output}, formats);
  if (formats.size() != 1 || !IsNarrow(*formats.begin())) return std::nullopt;
  return *formats.begin();
}

void Retype(LazyBuilder& builder, StatePair pair, DataType dtype) {
  Graph& model = builder.graph();
  Value& past = *model.InputNodes()[pair.input]->output();
  const std::vector<Use> readers(past.uses().begin(), past.uses().end());
  TensorType type = past.type();
  type.dtype = dtype;
  builder->set_origin(past.producer().name());
  model.SetType(past, std::move(type));
  Value* widened = builder->Cast(&past, DataType::kFloat);
  for (const Use& reader : readers) model.SetInput(*reader.node, reader.port, widened);
  model.SetInput(*model.net_output(), pair.output,
                 builder->Cast(model.outputs()[pair.output], dtype));
}

// The same view of the 16-bit tensor that `wide` was cast from. Null, with nothing added, if there
// is none.
Value* BeforeCast(LazyBuilder& builder, const Value& wide) {
  const Node& node = wide.producer();
  if (node.Is("Cast")) return IsNarrow(node.input(0)->dtype()) ? node.input(0) : nullptr;
  Value* narrow = IsView(node) ? BeforeCast(builder, *node.input(0)) : nullptr;
  if (narrow == nullptr) return nullptr;
  NodeSpec spec = WithInputs(node);
  spec.inputs[0] = narrow;
  builder->set_origin(node.name());
  return builder->Add(std::move(spec))[0];
}

void SkipCasts(Graph& graph, CoreContext& context) {
  LazyBuilder builder(graph, context);
  for (Node* node : graph.SortedOperations()) {
    if (!node->Is("FusedAttention")) continue;
    for (const size_t port : {kKeys, kValues}) {
      Value* narrow = BeforeCast(builder, *node->input(port));
      if (narrow != nullptr) builder->graph().SetInput(*node, port, narrow);
    }
  }
  builder.RemoveDeadNodes();
}

}  // namespace

void NarrowCaches(std::span<Graph* const> blocks, CoreContext& context) {
  if (context.options.states.empty()) return;
  std::vector<std::pair<StatePair, DataType>> narrowed;
  for (const StatePair pair : context.options.states) {
    const std::optional<DataType> dtype = NarrowTypeFor(*blocks.front(), pair);
    if (dtype && context.options.narrow_storage) narrowed.emplace_back(pair, *dtype);
  }
  for (Graph* block : blocks) {
    if (!narrowed.empty()) {
      LazyBuilder builder(*block, context);
      for (const auto& [pair, dtype] : narrowed) Retype(builder, pair, dtype);
      NarrowAppends(*block, context);
    }
    for (Graph* graph : WithSubgraphs(*block)) SkipCasts(*graph, context);
  }
}

}  // namespace ge
