#include "compiler/lowering/lowered_model.h"

#include <optional>
#include <utility>

#include "compiler/lowering/core/rebuild.h"
#include "compiler/lowering/emit/graph_emitter.h"
#include "compiler/lowering/plan/model_interface.h"
#include "compiler/lowering/plan/usual_case.h"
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

}  // namespace

LoweredModel LowerModel(const Graph& source, const LoweringOptions& options, bool fold) {
  CoreContext context = {.options = options, .fold = fold};
  const std::vector<SubgraphInput> inputs = DeclaredInputs(source);
  std::unique_ptr<Graph> general = BuildCoreGraph(source, inputs, context);
  const std::optional<UsualCase> usual = options.optimize ? UsualCase::Of(source) : std::nullopt;
  std::unique_ptr<Graph> fast = usual ? BuildUsualCase(source, *usual, context) : nullptr;

  PlanBuilder plan(options.narrow_storage && options.precision != Precision::kOrigin);
  const PlanInterface interface = DescribeModel(source, *general, options, plan);
  ModelEmitter emitter(plan, options, inputs.size());
  LoweredModel model;
  const auto emit_first = [&] {
    emitter.Emit(fast != nullptr ? *fast : *general);
    model.steps = plan.step_count();
  };
  if (fast != nullptr) {
    plan.AddIf(usual->EmitGuard(plan), emit_first, [&] { emitter.Emit(*general); });
  } else {
    emit_first();
  }

  const flatbuffers::DetachedBuffer buffer = plan.Finish(interface);
  const auto bytes = std::as_bytes(std::span(buffer.data(), buffer.size()));
  model.plan.assign(bytes.begin(), bytes.end());
  model.weights = std::move(plan.memory().weights());
  model.graphs.push_back(std::move(general));
  model.graphs.push_back(std::move(fast));
  return model;
}

}  // namespace ge
