#include "compiler/ops/core/control_flow.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "compiler/ir/not_yet_known.h"
#include "compiler/ir/op_def.h"
#include "compiler/ops/core/sequence_type.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

void AppendCaptured(std::span<Value* const> values, std::vector<SubgraphInput>& inputs) {
  for (const Value* value : values) inputs.push_back({value->type(), value->elements(), value});
}

void RequirePorts(const Node& node, size_t subgraph, size_t inputs, size_t outputs) {
  const Graph& graph = node.subgraph(subgraph);
  const size_t taken = graph.InputNodes().size();
  if (taken == inputs && graph.outputs().size() == outputs) return;
  throw Error(Code::kInvalidGraph,
              "{}: its {} must take {} inputs and give {} outputs, but takes {} and gives {}",
              node.Label(), node.def().subgraphs[subgraph], inputs, outputs, taken,
              graph.outputs().size());
}

void TypeInputs(Graph& graph, std::span<const SubgraphInput> inputs) {
  const std::vector<Node*> nodes = graph.InputNodes();
  for (size_t i = 0; i < nodes.size(); ++i) {
    graph.SetType(*nodes[i]->output(), inputs[i].type, inputs[i].elements);
  }
}

// A branch whose sizes cannot fit is a fault only of a run that takes it, so it just has no say.
std::vector<const Graph*> InferPossibleBranches(const Node& node) {
  const std::vector<SubgraphInput> inputs = BranchInputs(node);
  const std::optional<Expr> condition = KnownScalar(node.input(0));
  const bool decided = condition && condition->is_constant();
  std::vector<const Graph*> possible;
  for (size_t index = 0; index < 2; ++index) {
    Graph& branch = node.subgraph(index);
    TypeInputs(branch, inputs);
    if (decided && (*condition == 0) == (index == 0)) {
      InferGraph(branch, OnError::kSkip);
      continue;
    }
    try {
      InferGraph(branch);
      possible.push_back(&branch);
    } catch (const Error& error) {
      const bool last_chance = decided || (index == 1 && possible.empty());
      if (error.code() != Code::kShapeMismatch || last_chance) throw;
      InferGraph(branch, OnError::kSkip);
    }
  }
  return possible;
}

void JoinBranchOutputs(Inference& op, size_t port, const Value& first, const Value& second) {
  if (first.dtype() == DataType::kUndefined || second.dtype() == DataType::kUndefined) return;
  if (first.dtype() != second.dtype()) {
    op.Fail(Code::kInvalidGraph, "its output {} is {} in one branch but {} in the other", port,
            Name(first.dtype()), Name(second.dtype()));
  }
  if (!first.type().dims || !second.type().dims || first.rank() != second.rank()) {
    op.SetOutput(port, first.dtype(), std::nullopt);
    return;
  }
  Dims dims = first.dims();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != second.dims()[axis]) dims[axis] = op.NewSize();
  }
  const std::optional<Dims> elements = first.elements();
  const bool same = dims == first.dims() && elements == second.elements();
  op.SetOutput(port, first.dtype(), dims, same ? elements : JoinSequenceTypes(elements, second));
}

void InferIf(Inference& op) {
  const Node& node = op.node();
  const std::vector<const Graph*> branches =
      node.FindAttr(kSubgraphsTyped) != nullptr
          ? std::vector<const Graph*>{&node.subgraph(0), &node.subgraph(1)}
          : InferPossibleBranches(node);
  for (size_t port = 0; port < node.output_count(); ++port) {
    JoinBranchOutputs(op, port, *branches.front()->outputs()[port],
                      *branches.back()->outputs()[port]);
  }
}

Expr LoopSymbol(const Node& loop, std::string_view role) {
  return Expr::Symbol(rt2::Text("{}n{}_{}", loop.graph().SymbolScope(), loop.id(), role));
}

std::vector<SubgraphInput> FirstTripInputs(const Node& loop) {
  const size_t carried = CarriedCount(loop);
  std::vector<SubgraphInput> inputs = {
      {{DataType::kInt64, Dims()}, Dims{LoopSymbol(loop, "trip")}},
      {{DataType::kBool, Dims()}, Dims{1}},
  };
  for (size_t i = 0; i < carried; ++i) {
    const Value& first = *loop.input(kFirstCarriedInput + i);
    inputs.push_back({first.type(), SequenceTypeContents(first)});
  }
  if (inputs.size() < loop.inputs().size()) {
    AppendCaptured(loop.inputs().subspan(inputs.size()), inputs);
  }
  return inputs;
}

Expr CarriedSymbol(const Node& loop, size_t index, size_t axis) {
  return LoopSymbol(loop, rt2::Text("carried{}_{}", index, axis));
}

// Counts the loops whose bodies this thread is in the middle of typing.
class LoopNesting {
 public:
  LoopNesting() { ++depth_; }
  LoopNesting(const LoopNesting&) = delete;
  LoopNesting& operator=(const LoopNesting&) = delete;
  ~LoopNesting() { --depth_; }

  // Each round of a loop repeats all the rounds of those inside it, so a deep one gets just one.
  static bool AllowsRounds() { return depth_ <= kDeepestWithRounds; }

 private:
  static constexpr int kDeepestWithRounds = 4;
  static inline thread_local int depth_ = 0;
};

void OpenEverySize(const Node& loop, std::span<SubgraphInput> carried) {
  for (size_t i = 0; i < carried.size(); ++i) {
    if (carried[i].elements) continue;  // A SequenceType.
    std::optional<Dims>& dims = carried[i].type.dims;
    for (size_t axis = 0; dims && axis < dims->size(); ++axis) {
      (*dims)[axis] = CarriedSymbol(loop, i, axis);
    }
  }
}

// Makes `type` also cover `next`, the type after a trip. True if that changed it.
bool Widen(const Node& loop, size_t index, TensorType& type, const TensorType& next) {
  if (next.dtype != DataType::kUndefined && next.dtype != type.dtype) {
    throw Error(Code::kInvalidGraph, "{}: its carried value {} starts as {} but becomes {}",
                loop.Label(), index, Name(type.dtype), Name(next.dtype));
  }
  const std::optional<Dims> before = type.dims;
  if (!before || !next.dims || next.dims->size() != before->size()) {
    type.dims.reset();
    return before.has_value();
  }
  for (size_t axis = 0; axis < before->size(); ++axis) {
    if ((*before)[axis] == (*next.dims)[axis]) continue;
    (*type.dims)[axis] = CarriedSymbol(loop, index, axis);
  }
  return type.dims != before;
}

bool WidenSequenceType(std::optional<Dims>& type, const Value& next) {
  const std::optional<Dims> before = std::exchange(type, JoinSequenceTypes(type, next));
  return type != before;
}

// The symbols whose values are the same before, on and after each trip.
std::unordered_set<Expr, ExprHash> OuterSymbols(const Node& loop) {
  Dims exprs;
  for (const Value* input : loop.inputs()) {
    if (input == nullptr) continue;
    for (const std::optional<Dims>& list : {input->type().dims, input->elements()}) {
      if (list) exprs.insert(exprs.end(), list->begin(), list->end());
    }
  }
  const Dims symbols = SymbolsOf(exprs);
  return {symbols.begin(), symbols.end()};
}

Expr TripCount(Inference& op) {
  const std::optional<Expr> trips = KnownScalar(op.node().input(0));
  const bool runs_them_all =
      !op.has(1) || (KnownScalar(op.input(1)) == Expr(1) &&
                     KnownScalar(op.node().subgraph(0).outputs()[0]) == Expr(1));
  // A count beyond any size is an exporter's way to say "no limit".
  const bool is_size = trips && trips->bounds().min <= kSizeBounds.max;
  return is_size && runs_them_all ? Max(*trips, 0) : op.NewSize();
}

void InferTrips(Inference& op) {
  const Node& node = op.node();
  Graph& body = node.subgraph(0);
  if (node.FindAttr(kSubgraphsTyped) == nullptr) {
    InferLoopToFixpoint(node, [&](std::span<const SubgraphInput> inputs) -> const Graph& {
      TypeInputs(body, inputs);
      InferGraph(body);
      return body;
    });
  }
  const auto outer = OuterSymbols(node);
  const auto as_seen_outside = [&](Dims dims) {
    for (Expr& size : dims) {
      const bool fixed = std::ranges::all_of(SymbolsOf({&size, 1}),
                                             [&](Expr symbol) { return outer.contains(symbol); });
      if (!fixed) size = op.NewSize();
    }
    return dims;
  };
  const size_t carried = CarriedCount(node);
  const std::vector<Node*> body_inputs = body.InputNodes();
  for (size_t port = 0; port < carried; ++port) {
    const Value& value = *body_inputs[kFirstCarriedInput + port]->output();
    op.SetOutput(port, value.dtype(), as_seen_outside(value.dims()), SequenceTypeContents(value));
  }
  const Expr trips = carried < node.output_count() ? TripCount(op) : 0;
  for (size_t port = carried; port < node.output_count(); ++port) {
    const Value& row = *body.outputs()[kFirstCarriedResult + port];
    Dims dims = as_seen_outside(row.dims());
    dims.insert(dims.begin(), trips);
    op.SetOutput(port, row.dtype(), dims);
  }
}

// A body that reads what a sequence does not hold yet is a fault only of a run that enters it.
void InferLoop(Inference& op) {
  const Node& node = op.node();
  try {
    InferTrips(op);
  } catch (const MissingElement&) {
    if (CarriedCount(node) < node.output_count()) throw;
    InferGraph(node.subgraph(0), OnError::kSkip);
    for (size_t port = 0; port < node.output_count(); ++port) {
      const Value& first = *op.input(kFirstCarriedInput + port);
      op.SetOutput(port, first.dtype(), first.type().dims, SequenceTypeContents(first));
    }
  }
}

std::vector<OpDef> ControlFlowOps() {
  return {
      {.name = "If",
       .doc = "The outputs of one branch, chosen by `cond`. Both branches take all the inputs.",
       .inputs = {"cond", "input*"},
       .outputs = {"output*"},
       .subgraphs = {"then_branch", "else_branch"},
       .infer = InferIf},
      {.name = "Loop",
       .doc = "Runs the body at most `trips` times, and while its first output is true. The first "
              "`num_carried` inputs pass from trip to trip; its other outputs are stacked.",
       .inputs = {"trips?", "cond?", "input*"},
       .outputs = {"output*"},
       .attrs = {{"num_carried", AttrType::kInt}},
       .subgraphs = {"body"},
       .infer = InferLoop},
      {.name = "LoopTrips",
       .doc = "The trip that each loop around it is on, outermost first. Only lowering knows them.",
       .has_side_effects = true,
       .internal = true,
       .infer = [](Inference& op) { op.SetOutput(0, DataType::kInt64, Dims{0}); }},
  };
}

const BuiltinOps kOps(ControlFlowOps);

}  // namespace

std::vector<SubgraphInput> BranchInputs(const Node& if_node) {
  std::vector<SubgraphInput> inputs;
  AppendCaptured(if_node.inputs().subspan(1), inputs);
  for (const size_t branch : {0, 1}) {
    RequirePorts(if_node, branch, inputs.size(), if_node.output_count());
  }
  return inputs;
}

size_t CarriedCount(const Node& loop) {
  const int64_t count = loop.attr<int64_t>("num_carried");
  const size_t inputs = std::max(loop.inputs().size(), kFirstCarriedInput) - kFirstCarriedInput;
  if (count < 0 || std::cmp_greater(count, std::min(inputs, loop.output_count()))) {
    throw Error(Code::kInvalidGraph, "{} cannot carry {} values: it has {} inputs and {} outputs",
                loop.Label(), count, inputs, loop.output_count());
  }
  return count;
}

void InferLoopToFixpoint(
    const Node& loop,
    const std::function<const Graph&(std::span<const SubgraphInput>)>& type_body) {
  if (loop.input(0) == nullptr && loop.input(1) == nullptr) {
    throw Error(Code::kInvalidGraph, "{} would never end: give it a trip count or a condition",
                loop.Label());
  }
  std::vector<SubgraphInput> inputs = FirstTripInputs(loop);
  RequirePorts(loop, 0, inputs.size(), kFirstCarriedResult + loop.output_count());
  const auto carried = std::span(inputs).subspan(kFirstCarriedInput, CarriedCount(loop));
  const LoopNesting nesting;
  if (!LoopNesting::AllowsRounds()) OpenEverySize(loop, carried);
  for (bool widened = true; widened;) {
    const std::span<Value* const> results = type_body(inputs).outputs();
    widened = false;
    for (size_t i = 0; i < carried.size(); ++i) {
      widened |= Widen(loop, i, carried[i].type, results[kFirstCarriedResult + i]->type());
      widened |= WidenSequenceType(carried[i].elements, *results[kFirstCarriedResult + i]);
    }
  }
  for (size_t i = 0; i < carried.size(); ++i) {
    if (carried[i].type.dims) continue;
    throw NotYetKnown(rt2::Text("{}: its carried value {} must have the same rank on every trip",
                                loop.Label(), i));
  }
}

std::optional<Expr> KnownScalar(const Value* value) {
  const std::optional<Dims> elements = value != nullptr ? value->elements() : std::nullopt;
  return elements && elements->size() == 1 ? std::optional(elements->front()) : std::nullopt;
}

}  // namespace ge
