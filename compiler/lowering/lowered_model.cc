#include "compiler/lowering/lowered_model.h"

#include <functional>
#include <optional>
#include <utility>

#include "compiler/lowering/core/rebuild.h"
#include "compiler/lowering/emit/graph_emitter.h"
#include "compiler/lowering/plan/model_interface.h"
#include "compiler/lowering/plan/usual_case.h"
#include "compiler/lowering/precision/precision.h"
#include "compiler/lowering/rewrites/rewrites.h"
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

// Null if the exporter gave one name to sizes that cannot be equal.
std::unique_ptr<Graph> BuildUsualCase(const Graph& source, const UsualCase& usual,
                                      CoreContext& context) {
  try {
    return BuildCoreGraph(source, usual.inputs(), context);
  } catch (const Error& error) {
    if (error.code() != Code::kShapeMismatch) throw;
    return nullptr;
  }
}

// The core graphs of a model's blocks. A run takes the first that fits its sizes.
struct Blocks {
  std::vector<std::unique_ptr<Graph>> graphs;  // The last is the general case, or the last gear.
  std::optional<UsualCase> usual;              // What the first assumes, if there are two.
  std::unique_ptr<Graph> general;              // If there is one for each gear. It never runs.

  const Graph& for_any_sizes() const { return general != nullptr ? *general : *graphs.back(); }
};

Blocks BuildGearBlocks(const Graph& source, std::span<const std::unique_ptr<Graph>> gear_graphs,
                       CoreContext& context) {
  Blocks blocks;
  for (const std::unique_ptr<Graph>& graph : gear_graphs)
    blocks.graphs.push_back(BuildCoreGraph(*graph, DeclaredInputs(*graph), context));
  if (gear_graphs.size() > 1)
    blocks.general = BuildCoreGraph(source, DeclaredInputs(source), context);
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

Blocks BuildBlocks(const Graph& source, CoreContext& context) {
  std::unique_ptr<Graph> general = BuildCoreGraph(source, DeclaredInputs(source), context);
  std::optional<UsualCase> usual = context.options.optimize ? UsualCase::Of(source) : std::nullopt;
  Blocks blocks;
  if (std::unique_ptr<Graph> graph = usual ? BuildUsualCase(source, *usual, context) : nullptr) {
    blocks.graphs.push_back(std::move(graph));
    blocks.usual = std::move(usual);
  }
  blocks.graphs.push_back(std::move(general));
  return blocks;
}

class ModelEmitter {
 public:
  ModelEmitter(PlanBuilder& plan, const LoweringOptions& options, size_t input_count)
      : plan_(plan), options_(options) {
    for (uint32_t i = 0; i < input_count; ++i) inputs_.push_back(plan.memory().Input(i));
  }

  void Emit(const Graph& core) {
    std::vector<View> inputs;
    for (const Node* input : core.InputNodes()) {
      const Value& value = *input->output();
      inputs.push_back(View::Dense(inputs_[inputs.size()], value.dtype(), value.dims()));
    }
    std::vector<OutputSink> sinks;
    for (uint32_t i = 0; i < core.outputs().size(); ++i) {
      sinks.push_back({.reserve = [this, i](DataType dtype, const Dims& dims) {
        return plan_.Result(i, dtype, dims);
      }});
    }
    GraphEmitter(plan_, options_, core, std::move(sinks)).Emit(inputs);
  }

 private:
  PlanBuilder& plan_;
  const LoweringOptions& options_;
  std::vector<BufferId> inputs_;
};

// Returns how many steps the first block has.
size_t EmitBlocks(const Blocks& blocks, const LoweringOptions& options, PlanBuilder& plan) {
  ModelEmitter emitter(plan, options, blocks.graphs.back()->InputNodes().size());
  size_t steps = 0;
  const auto emit = [&](size_t index) {
    emitter.Emit(*blocks.graphs[index]);
    if (index == 0) steps = plan.step_count();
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
  } else if (blocks.usual) {
    plan.AddIf(blocks.usual->EmitGuard(plan), [&] { emit(0); }, [&] { emit(1); });
  } else {
    emit(0);
  }
  return steps;
}

std::vector<std::byte> BytesOf(const flatbuffers::DetachedBuffer& buffer) {
  const auto bytes = std::as_bytes(std::span(buffer.data(), buffer.size()));
  return {bytes.begin(), bytes.end()};
}

}  // namespace

LoweredModel LowerModel(const Graph& source, const LoweringOptions& options,
                        const ConstantEvaluator& evaluator, RewriteObserver* observer,
                        std::span<const std::unique_ptr<Graph>> gear_graphs) {
  CoreContext context = {.options = options, .evaluator = evaluator};
  Blocks blocks = gear_graphs.empty() ? BuildBlocks(source, context)
                                      : BuildGearBlocks(source, gear_graphs, context);
  if (options.optimize) RewriteBlocks(blocks.graphs, context, observer);
  ChoosePrecision(blocks.graphs, context);
  if (observer != nullptr) observer->AfterAll(blocks.graphs);

  PlanBuilder plan;
  const PlanInterface interface = DescribeModel(source, blocks.for_any_sizes(), options, plan);
  const size_t steps = EmitBlocks(blocks, options, plan);
  std::vector<std::byte> bytes = BytesOf(plan.Finish(interface));  // This plans the memory.
  return {std::move(bytes), std::move(plan.memory().weights()), std::move(blocks.graphs), steps};
}

}  // namespace ge
