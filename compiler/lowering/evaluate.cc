#include "compiler/lowering/evaluate.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/lowering/core/graph_copier.h"
#include "compiler/lowering/lowered_model.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/model.h"

namespace ge {
namespace {

// It borrows the plan and `memory`.
rt2::Model Load(const LoweredModel& lowered, WeightMemory& memory, int threads) {
  const std::span<std::byte> weights = memory.Take(lowered.weights.byte_count());
  lowered.weights.Write(kEvaluator, [&](uint64_t offset, std::span<const std::byte> bytes) {
    std::ranges::copy(bytes, weights.subspan(offset).begin());
  });
  // Any code in the plan is that of the plug-ins which this compile was told to load.
  return rt2::Model::FromPlan(lowered.plan, weights,
                              {.threads = threads,
                               .device = "cpu",
                               .allow_embedded_code = true,
                               .allow_python_runtime = true});
}

const Tensor* ContentsOfConst(const Value& value) { return value.constant(); }

// Those of the last node of `recipe`.
std::vector<Tensor> ComputeOutputs(std::span<const Node* const> recipe, const Contents& contents) {
  Graph graph;
  GraphCopier copier(graph);
  // Large constants are fed, so that they are not copied. Shape rules may need the small ones.
  std::vector<Tensor> inputs;
  std::vector<Value*> outputs;
  for (const Node* part : recipe) {
    const Tensor* constant = contents(*part->output());
    if (constant != nullptr && constant->count() > kSmallConstant) {
      copier.Map(part->output(), graph.AddInput(part->name(), part->output()->type()));
      inputs.push_back(*constant);
    } else {
      outputs = copier.Copy(*part).outputs();
    }
  }
  graph.SetOutputs(outputs);
  // A composite is folded through its parts, which may need one another's values.
  ConstantEvaluator evaluator = kEvaluator;
  if (!IsComposite(*recipe.back())) evaluator.fold = nullptr;
  const LoweredModel lowered = LowerModel(graph, {.optimize = false}, evaluator);
  WeightMemory memory;
  return Evaluate(Load(lowered, memory, 1), inputs);
}

std::optional<std::vector<Tensor>> TryComputeOutputs(std::span<const Node* const> recipe,
                                                     const Contents& contents) {
  try {
    return ComputeOutputs(recipe, contents);
  } catch (const rt2::Error& error) {
    const bool of_the_node = error.code() == rt2::Code::kInvalidInput ||
                             error.code() == rt2::Code::kShapeMismatch ||
                             error.code() == rt2::Code::kUnsupported;
    if (!of_the_node) throw;
    return std::nullopt;
  }
}

}  // namespace

std::vector<Tensor> Evaluate(const rt2::Model& model, std::span<const Tensor> inputs,
                             std::vector<rt2::StepRecord>* profile) {
  std::vector<Tensor> aligned;
  for (const Tensor& input : inputs) aligned.push_back(input.Aligned());
  std::vector<rt2::TensorView> views;
  for (const Tensor& input : aligned)
    views.push_back({input.dtype(), input.shape(), input.bytes().data()});
  std::vector<Tensor> outputs;
  for (rt2::Tensor& output : model.Run(views, profile)) {
    outputs.emplace_back(output.dtype, std::move(output.dims),
                         std::span<const std::byte>(output.data.get(), output.byte_size),
                         output.data);
  }
  return outputs;
}

std::shared_ptr<const rt2::Model> LoadOnCpu(const Graph& graph, const LoweringOptions& options) {
  struct Owner {
    std::vector<std::byte> plan;
    WeightMemory weights;
    std::optional<rt2::Model> model;
  };
  const auto owner = std::make_shared<Owner>();
  LoweredModel lowered = LowerModel(graph, options, kEvaluator);
  const rt2::Model& model = owner->model.emplace(Load(lowered, owner->weights, /*threads=*/0));
  owner->plan = std::move(lowered.plan);
  return {owner, &model};
}

std::optional<std::vector<Tensor>> Fold(const Node& node) {
  return TryComputeOutputs(ConstantRecipe(node), ContentsOfConst);
}

std::optional<std::vector<Tensor>> Fold(const Node& node, const Contents& contents) {
  std::vector<const Node*> recipe;
  std::unordered_set<const Value*> seen = {nullptr};
  for (const Value* input : node.inputs()) {
    if (seen.insert(input).second) recipe.push_back(&input->producer());
  }
  recipe.push_back(&node);
  return TryComputeOutputs(recipe, contents);
}

Tensor ComputeConstant(const Value& value) {
  if (const Tensor* constant = value.constant()) return *constant;
  return ComputeOutputs(ConstantRecipe(value.producer()), ContentsOfConst).at(value.port());
}

}  // namespace ge
