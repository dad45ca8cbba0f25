#include "compiler/lowering/lowered_model.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "compiler/lowering/core/rebuild.h"
#include "compiler/lowering/emit/graph_emitter.h"
#include "compiler/lowering/plan/model_interface.h"
#include "compiler/lowering/plan/usual_case.h"
#include "compiler/lowering/precision/precision.h"
#include "compiler/lowering/rewrites/rewrites.h"
#include "compiler/lowering/state/branch_casts.h"
#include "compiler/lowering/state/marks.h"
#include "compiler/lowering/state/narrow_appends.h"
#include "compiler/lowering/state/narrow_caches.h"
#include "compiler/lowering/state/states.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

std::vector<SubgraphInput> DeclaredInputs(const Graph& source) {
  std::vector<SubgraphInput> inputs;
  for (const Node* input : source.InputNodes()) {
    if (!input->output()->type().known()) {
      throw Error(
          Code::kInvalidGraph,
          "the model does not state the type or rank of its input '{}'; give its shape with "
          "--input_shape, where -1 leaves a size open",
          input->name());
    }
    inputs.push_back({input->output()->type()});
  }
  return inputs;
}

std::unique_ptr<Graph> BuildBlock(const Graph& source, std::span<const SubgraphInput> inputs,
                                  CoreContext& context) {
  std::unique_ptr<Graph> core = BuildCoreGraph(source, inputs, context);
  MoveStateCastsIntoBranches(*core, context);
  NarrowAppends(*core, context);
  return core;
}

// Null if the exporter gave one name to sizes that cannot be equal.
std::unique_ptr<Graph> BuildUsualCase(const Graph& source, const UsualCase& usual,
                                      CoreContext& context) {
  try {
    return BuildBlock(source, usual.inputs(), context);
  } catch (const Error& error) {
    if (error.code() != Code::kShapeMismatch) throw;
    return nullptr;
  }
}

// The one or two blocks of one graph. A run takes the first that fits its sizes.
struct SizeCases {
  size_t first = 0;
  std::optional<UsualCase> usual;  // What the first assumes, if there are two.

  size_t last() const { return first + (usual ? 1 : 0); }
};

// The core graphs of a model's blocks.
struct Blocks {
  std::vector<std::unique_ptr<Graph>> graphs;
  SizeCases own;
  std::optional<SizeCases> fed;    // For runs that feed an input with a default.
  std::unique_ptr<Graph> general;  // If there is a block for each gear. It never runs.
  std::vector<State> states;

  Graph& for_any_sizes() const { return general != nullptr ? *general : *graphs[own.last()]; }
  std::vector<Graph*> All() const {
    std::vector<Graph*> all;
    all.reserve(graphs.size() + 1);
    for (const std::unique_ptr<Graph>& graph : graphs) all.push_back(graph.get());
    if (general != nullptr) all.push_back(general.get());
    return all;
  }
};

Blocks BuildGearBlocks(const Graph& source, std::span<const std::unique_ptr<Graph>> gear_graphs,
                       CoreContext& context) {
  Blocks blocks;
  for (const std::unique_ptr<Graph>& graph : gear_graphs)
    blocks.graphs.push_back(BuildBlock(*graph, DeclaredInputs(*graph), context));
  if (gear_graphs.size() > 1) blocks.general = BuildBlock(source, DeclaredInputs(source), context);
  blocks.states = FindStates(source, blocks.for_any_sizes(), context.options.states);
  return blocks;
}

// The runtime has already refused inputs that fit no gear.
Register GearOfRun(const Graph& model, const Gears& gears, PlanBuilder& plan) {
  const std::vector<Node*> inputs = model.InputNodes();
  Register chosen = plan.Compute(0);
  for (int64_t gear = 1; gear < std::ssize(gears.values); ++gear) {
    Expr fits = 1;
    for (const auto& [input, axis, column] : gears.slots)
      fits = And(fits, Equal(inputs[input]->output()->dims()[axis], gears.values[gear][column]));
    chosen = plan.Apply(fb::IntegerOp::Max, chosen, plan.Compute(fits * gear));
  }
  return chosen;
}

SizeCases AddSizeCases(const Graph& source, std::unique_ptr<Graph> general, Blocks& blocks,
                       CoreContext& context) {
  SizeCases cases = {.first = blocks.graphs.size()};
  std::optional<UsualCase> usual =
      context.options.optimize ? UsualCase::Of(source, blocks.states) : std::nullopt;
  if (std::unique_ptr<Graph> graph = usual ? BuildUsualCase(source, *usual, context) : nullptr) {
    blocks.graphs.push_back(std::move(graph));
    cases.usual = std::move(usual);
  }
  blocks.graphs.push_back(std::move(general));
  return cases;
}

Blocks BuildBlocks(const Graph& source, const Defaults& defaults, CoreContext& context) {
  std::unique_ptr<Graph> general = BuildBlock(source, DeclaredInputs(source), context);
  Blocks blocks = {.states = FindStates(source, *general, context.options.states)};
  blocks.own = AddSizeCases(source, std::move(general), blocks, context);
  if (defaults.read) {
    const Graph& fed = *defaults.fed;
    blocks.fed = AddSizeCases(fed, BuildBlock(fed, DeclaredInputs(fed), context), blocks, context);
  }
  return blocks;
}

// Its outputs are the values.
std::unique_ptr<Graph> GraphOfValues(const Defaults& defaults, CoreContext& context) {
  auto graph = std::make_unique<Graph>();
  CoreBuilder builder(*graph, context);
  std::vector<Value*> values;
  for (const Tensor& value : defaults.values) values.push_back(builder.Const(value));
  graph->SetOutputs(std::move(values));
  return graph;
}

class ModelEmitter {
 public:
  ModelEmitter(PlanBuilder& plan, const LoweringOptions& options, std::span<const State> states)
      : plan_(plan), options_(options), states_(states) {}

  void Emit(const Graph& core) {
    std::vector<View> inputs;
    for (const Node* input : core.InputNodes())
      inputs.push_back(ViewOf(*input->output(), inputs.size()));
    std::vector<OutputSink> sinks;
    uint32_t results = 0;
    for (uint32_t output = 0; output < core.outputs().size(); ++output) {
      const std::optional<uint32_t> state = StateAt(&StatePair::output, output);
      const uint32_t index = state ? *state : results++;
      sinks.push_back({.reserve = [this, state, index](DataType dtype, const Dims& dims) {
        return state ? plan_.ReplaceState(index, dtype, dims, states_[index].axis)
                     : plan_.Result(index, dtype, dims);
      }});
    }
    GraphEmitter(plan_, options_, core, std::move(sinks)).Emit(inputs);
  }

 private:
  std::optional<uint32_t> StateAt(uint32_t StatePair::* side, uint32_t index) const {
    const auto found = std::ranges::find(options_.states, index, side);
    if (found == options_.states.end()) return std::nullopt;
    return found - options_.states.begin();
  }

  View ViewOf(const Value& input, uint32_t index) {
    if (const std::optional<uint32_t> state = StateAt(&StatePair::input, index))
      return plan_.StateView(*state, input.dtype(), input.dims(), states_[*state].axis);
    const BufferId buffer =
        plan_.memory().External(fb::BufferKind::Input, PlanInputIndex(index, options_.states));
    return View::Dense(buffer, input.dtype(), input.dims());
  }

  PlanBuilder& plan_;
  const LoweringOptions& options_;
  std::span<const State> states_;
};

// Returns how many steps the first block has.
size_t EmitBlocks(const Blocks& blocks, const LoweringOptions& options, Register feeds_default,
                  PlanBuilder& plan) {
  ModelEmitter emitter(plan, options, blocks.states);
  size_t steps = 0;
  const auto emit = [&](size_t index) {
    emitter.Emit(*blocks.graphs[index]);
    if (index == 0) steps = plan.step_count();
  };
  const auto emit_cases = [&](const SizeCases& cases) {
    if (!cases.usual) return emit(cases.first);
    plan.AddIf(
        cases.usual->EmitGuard(plan), [&] { emit(cases.first); }, [&] { emit(cases.last()); });
  };
  if (blocks.general != nullptr) {
    const Register gear = GearOfRun(*blocks.general, *options.gears, plan);
    // By halves, as there may be more gears than blocks may be nested deep.
    const std::function<void(int64_t, int64_t)> emit_gears = [&](int64_t first, int64_t end) {
      if (end - first == 1) return emit(first);
      const int64_t middle = (first + end) / 2;
      plan.AddIf(
          plan.Apply(fb::IntegerOp::Less, gear, plan.Compute(middle)),
          [&] { emit_gears(first, middle); }, [&] { emit_gears(middle, end); });
    };
    emit_gears(0, std::ssize(blocks.graphs));
  } else if (blocks.fed) {
    plan.AddIf(
        plan.Apply(fb::IntegerOp::Equal, feeds_default, plan.Compute(0)),
        [&] { emit_cases(blocks.own); }, [&] { emit_cases(*blocks.fed); });
  } else {
    emit_cases(blocks.own);
  }
  return steps;
}

// Returns the names of the states that the first block copies as they grow.
std::vector<std::string> MarkStates(const Graph& source, const Blocks& blocks) {
  std::vector<std::string> copied;
  for (const std::unique_ptr<Graph>& block : blocks.graphs) {
    for (uint32_t index = 0; index < blocks.states.size(); ++index) {
      const State& state = blocks.states[index];
      if (MarkStateUpdates(*block, state, index) && block == blocks.graphs.front())
        copied.push_back(source.InputNodes()[state.pair.input]->name());
    }
  }
  return copied;
}

std::vector<std::byte> BytesOf(const flatbuffers::DetachedBuffer& buffer) {
  const auto bytes = std::as_bytes(std::span(buffer.data(), buffer.size()));
  return {bytes.begin(), bytes.end()};
}

}  // namespace

LoweredModel LowerModel(const Graph& source, const LoweringOptions& options,
                        const ConstantEvaluator& evaluator, RewriteObserver* observer,
                        std::span<const std::unique_ptr<Graph>> gear_graphs,
                        const Defaults& defaults) {
  CoreContext context = {.options = options, .evaluator = evaluator};
  Blocks blocks = gear_graphs.empty() ? BuildBlocks(source, defaults, context)
                                      : BuildGearBlocks(source, gear_graphs, context);
  if (options.optimize) RewriteBlocks(blocks.graphs, context, observer);
  ChoosePrecision(blocks.graphs, context);
  NarrowCaches(blocks.All(), context);
  std::vector<std::string> copied_states = MarkStates(source, blocks);
  if (observer != nullptr) observer->AfterAll(blocks.graphs);

  PlanBuilder plan;
  PlanInterface interface =
      DescribeModel(source, blocks.for_any_sizes(), options, blocks.states, plan);
  std::unique_ptr<Graph> values;
  Register feeds_default = 0;
  if (!defaults.values.empty() || !defaults.fixed.empty()) {
    values = GraphOfValues(defaults, context);
    feeds_default = DescribeDefaults(defaults, values->outputs(), interface, plan);
  }
  const size_t steps = EmitBlocks(blocks, options, feeds_default, plan);
  if (values != nullptr) blocks.graphs.push_back(std::move(values));
  std::vector<std::byte> bytes = BytesOf(plan.Finish(interface));  // This plans the memory.
  return {std::move(bytes), std::move(plan.memory().weights()), std::move(blocks.graphs), steps,
          std::move(copied_states)};
}

}  // namespace ge
