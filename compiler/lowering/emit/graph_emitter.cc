#include "compiler/lowering/emit/graph_emitter.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compiler/ir/prefetch.h"
#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/emit/elementwise.h"
#include "compiler/lowering/emit/op_lowering.h"
#include "compiler/lowering/emit/schedule.h"
#include "compiler/lowering/precision/decisions.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

constexpr size_t kUnseen = SIZE_MAX;

// Element number `index`, in row-major order, of a view with a static shape.
View ElementOf(View view, int64_t index) {
  for (size_t axis = view.rank(); axis-- > 0;) {
    const int64_t size = *view.dims[axis].constant();
    view = view.At(axis, index % size);
    index /= size;
  }
  return view;
}

}  // namespace

GraphEmitter::GraphEmitter(PlanBuilder& plan, const LoweringOptions& options, const Graph& graph,
                           std::vector<OutputSink> sinks, std::vector<size_t> owned_inputs)
    : plan_(plan),
      options_(options),
      graph_(graph),
      owned_inputs_(std::move(owned_inputs)),
      updates_(FindUpdates(graph, owned_inputs_)),
      placement_(plan, graph, std::move(sinks), updates_) {
  first_value_.resize(graph.id_limit(), kUnseen);
}

std::vector<View>& GraphEmitter::KnownViews(const Value& value) {
  size_t& first = first_value_[value.producer().id()];
  if (first == kUnseen) {
    first = views_.size();
    views_.resize(first + value.producer().output_count());
  }
  return views_[first + value.port()];
}

void GraphEmitter::AddView(const Value& value, View view) {
  owned_.NoteView(value, view);
  if (const std::optional<DataType> storage = StorageOf(value); storage && view.present())
    plan_.memory().AskStorage(view.buffer, PrecisionOf(storage));
  KnownViews(value).push_back(std::move(view));
}

GraphEmitter::Swaps GraphEmitter::Emit(std::span<const View> inputs) {
  const std::vector<Chain> chains = Schedule(graph_, options_.optimize, updates_);
  owned_.SetSchedule(graph_, chains);
  for (const size_t index : owned_inputs_) owned_.AddVariable(inputs[index]);
  for (const Node* input : graph_.InputNodes()) {
    AddView(*input->output(), inputs[input->attr<int64_t>("index")]);
  }
  std::vector<size_t> checks(graph_.checks().size());
  std::iota(checks.begin(), checks.end(), 0);
  AddChecksOnceKnown(checks);
  std::vector<const Node*> nodes;
  for (const Chain& chain : chains) nodes.insert(nodes.end(), chain.begin(), chain.end());
  size_t next = 0;
  for (const Chain& chain : chains) {
    for (const size_t end = next + chain.size(); next < end; ++next) PrefetchAfter(nodes, next);
    Lower(chain);
    if (GivesOverwrittenPlaces(*chain.back())) plan_.StartSegment();
  }
  return DeliverOutputs();
}

void GraphEmitter::Lower(const Chain& chain) {
  const Node& node = *chain.back();
  OpLowering op(*this, node, chain);
  if (IsElementwise(node)) {
    LowerChain(op, chain);
    KeepFloat32(chain);
  } else if (const OpLoweringDef* def = OpLowerings::Find(node)) {
    ReadElements(node);
    def->lower(op);
  } else {
    throw Error(Code::kUnsupported, "{}: the runtime has no step for its op", node.Label());
  }
}

// The values inside a chain have no memory, so a node that must stay float32 needs its ends to.
void GraphEmitter::KeepFloat32(const Chain& chain) {
  if (std::ranges::none_of(chain,
                           [](const Node* node) { return NumberFormatOf(*node).has_value(); }))
    return;
  const auto keep = [&](const Value* value) {
    if (value != nullptr && !KnownViews(*value).empty())
      plan_.memory().AskStorage(KnownViews(*value).front().buffer, fb::Precision::Origin);
  };
  for (const Node* node : chain) std::ranges::for_each(node->inputs(), keep);
  keep(chain.back()->output());
}

const std::vector<View>& GraphEmitter::ViewsOf(const Value& value) {
  if (KnownViews(value).empty()) {
    OpLowering op(*this, value.producer());
    if (IsConstant(value)) {
      AddView(value, op.Weight({{&value}, "plain", value.dtype(), *Constants(value.dims())}));
    } else if (value.producer().type() == "ShapeValue") {
      WriteIntegers(op, value.producer().attr<Dims>("values"), op.Output(0));
    } else {
      throw Error(Code::kInternal, "{} is read before it has run", value.producer().Label());
    }
  }
  return KnownViews(value);
}

bool GraphEmitter::TakeOver(const Node& node, size_t port) {
  const View view = ViewsOf(*node.input(port)).front();
  OwnedBuffers::Buffer* buffer = owned_.Find(view.buffer);
  if (buffer == nullptr || !view.IsDense(view.Order())) return false;
  std::vector<const Value*> needed;
  for (const OwnedBuffers::Resident& resident : buffer->residents) {
    if (!owned_.IsStillNeeded(resident, node, port)) continue;
    const Dims& dims = resident.value->dims();
    const bool is_part = Estimate(Product(dims)) < Estimate(Product(view.dims));
    if (!is_part || plan_.integers().FindUnbound(dims)) return false;
    needed.push_back(resident.value);
  }
  buffer->residents.clear();
  OpLowering op(*this, node);
  for (const Value* value : needed) {
    View& part = KnownViews(*value).front();
    const View copy = op.Temporary(part.dtype, part.dims, part.Order());
    op.Copy({std::exchange(part, copy)}, {copy});
  }
  return true;
}

void GraphEmitter::ReadElements(const Node& node) {
  Dims symbols;
  std::vector<View> elements;
  for (const ElementBinding& read : node.shape_info().reads) {
    if (!plan_.integers().FindUnbound({&read.symbol, 1})) continue;
    symbols.push_back(read.symbol);
    elements.push_back(ElementOf(ViewsOf(*node.input(read.input)).front(), read.element));
  }
  if (!symbols.empty()) Bind(symbols, plan_.StartSegment(elements));
}

void GraphEmitter::Bind(std::span<const Expr> symbols, std::span<const Register> values) {
  std::vector<size_t> checks;
  for (size_t i = 0; i < symbols.size(); ++i) {
    plan_.integers().Bind(symbols[i], values[i]);
    if (const auto waiting = checks_waiting_for_.extract(symbols[i])) {
      checks.insert(checks.end(), waiting.mapped().begin(), waiting.mapped().end());
    }
  }
  std::ranges::sort(checks);
  AddChecksOnceKnown(checks);
}

// A check runs as early as it can, and so before any step that relies on it.
void GraphEmitter::AddChecksOnceKnown(std::span<const size_t> indices) {
  for (const size_t index : indices) {
    const Check& check = graph_.checks()[index];
    if (checked_.contains(check.condition)) continue;
    std::optional<Expr> unbound = plan_.integers().FindUnbound({&check.condition, 1});
    if (!unbound) unbound = plan_.integers().FindUnbound(check.values);
    if (unbound) {
      checks_waiting_for_[*unbound].push_back(index);
    } else {
      checked_.insert(check.condition);
      plan_.AddCheck(check);
    }
  }
}

GraphEmitter::Swaps GraphEmitter::DeliverOutputs() {
  Swaps swaps;
  std::unordered_set<BufferId> swapped;
  std::vector<View> from;
  std::vector<View> to;
  for (size_t index = 0; index < graph_.outputs().size(); ++index) {
    const std::vector<View>& known = KnownViews(*graph_.outputs()[index]);
    if (!known.empty() && owned_.StartsVariable(known[0]) && !swapped.contains(known[0].buffer)) {
      if (const std::optional<BufferId> variable = placement_.TakeVariable(index)) {
        swapped.insert(known[0].buffer);
        swaps.emplace_back(known[0].buffer, *variable);
      }
    }
    const View memory = placement_.OfOutput(index);
    if (!memory.present()) continue;
    from.push_back(ViewsOf(*graph_.outputs()[index]).front());
    to.push_back(memory);
  }
  OpLowering(*this, *graph_.net_output()).Copy(from, to);
  return swaps;
}

}  // namespace ge
