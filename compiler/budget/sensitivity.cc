// Lowering a model costs many runs. So one model holds both forms of every layer, each in an If
// that an input switches.
#include "compiler/budget/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <set>
#include <string>
#include <utility>

#include "compiler/budget/block_weights.h"
#include "compiler/budget/narrowing.h"
#include "compiler/lowering/evaluate.h"
#include "compiler/ops/inference.h"
#include "compiler/verify/trials.h"

namespace ge {
namespace {

// In a deeper model, neighbours share a switch, so that the time grows no faster than the model.
constexpr size_t kMostSwitches = 128;
// A small model is tried on several samples, as long as all runs together do no more than this.
constexpr double kAffordableFlops = 2e12;
constexpr size_t kMostSamples = 8;

using Group = std::vector<size_t>;  // Of layers.

// A label or an index hides a change until it is too large, so the floats behind it are watched.
std::unique_ptr<Graph> WithFloatOutputs(const Graph& graph) {
  std::unique_ptr<Graph> copy = graph.Clone();
  std::vector<Value*> pending(copy->outputs().begin(), copy->outputs().end());
  std::set<const Value*> seen = {nullptr};
  std::vector<Value*> outputs;
  std::vector<std::string> names;
  for (size_t next = 0; next < pending.size(); ++next) {
    Value* value = pending[next];
    if (!seen.insert(value).second) continue;
    const Node& maker = value->producer();
    if (IsFloat(value->dtype()) || maker.subgraph_count() > 0 || maker.inputs().empty()) {
      outputs.push_back(value);
      names.push_back(rt2::Text("watched {}", next));
    } else {
      pending.insert(pending.end(), maker.inputs().begin(), maker.inputs().end());
    }
  }
  copy->SetOutputs(std::move(outputs), std::move(names));
  return copy;
}

// A graph that takes the node's inputs and gives its result.
std::unique_ptr<Graph> BranchOf(const Node& node, const std::string& name) {
  auto branch = std::make_unique<Graph>(name);
  NodeSpec spec = CopyOf(node);
  spec.name = name;
  for (const Value* input : node.inputs()) {
    spec.inputs.push_back(input != nullptr ? branch->AddInput("", input->type()) : nullptr);
  }
  branch->SetOutputs({branch->AddNode(std::move(spec)).output()});
  return branch;
}

void RoundInBranch(Graph& branch, const ConstantProduct& product,
                   const Quantization::Rounding& rounding) {
  Node& node = branch.outputs()[0]->producer();
  branch.SetInput(node, 0, AddQuantizerPair(*node.input(0), rounding.input));
  ConstantProduct alone = product;
  alone.bias_add = nullptr;
  std::vector<float> bias = alone.Bias();
  std::ranges::transform(bias, rounding.correction, bias.begin(), std::plus());
  SetByteWeights(node, product, *rounding.weights, bias);
  if (rounding.result)
    branch.SetInput(*branch.net_output(), 0, AddQuantizerPair(*node.output(), *rounding.result));
}

void AddSwitch(Graph& graph, Value& on, const Layer& layer, LayerFormat format,
               const Quantization* quantization, LoweringOptions& lowering) {
  for (const ConstantProduct& product : layer.products) {
    Node& node = *graph.Find(product.node->id());
    const std::string narrow_name = node.name() + "/narrow";
    NodeSpec spec = {.type = "If", .inputs = {&on}, .output_count = 1, .name = node.name()};
    std::ranges::copy_if(node.inputs(), std::back_inserter(spec.inputs), std::identity());
    spec.subgraphs.push_back(BranchOf(*product.node, narrow_name));
    spec.subgraphs.push_back(BranchOf(*product.node, node.name()));
    if (format == LayerFormat::kInt8) {
      RoundInBranch(*spec.subgraphs[0], product, quantization->RoundingOf(node));
    } else if (const int64_t bits = BlockBits(format); bits > 0) {
      SetBlockWeights(spec.subgraphs[0]->outputs()[0]->producer(), product, bits);
    } else {
      lowering.int16_nodes.insert(narrow_name);
    }
    graph.ReplaceUses(*node.output(), *graph.AddNode(std::move(spec)).output());
    graph.RemoveNode(node);
  }
}

class Probe {
 public:
  Probe(const Graph& graph, const LoweringOptions& lowering, std::span<const Layer> layers,
        std::span<const Sample> samples)
      : graph_(graph),
        lowering_(lowering),
        layers_(layers),
        samples_(samples),
        noise_(layers.size()) {}

  void MeasureEach(std::span<const Group> groups, LayerFormat format,
                   const Quantization* quantization) {
    const std::unique_ptr<Graph> graph = WithFloatOutputs(graph_);
    LoweringOptions lowering = lowering_;
    for (const Group& group : groups) {
      Value* on = graph->AddInput(rt2::Text("switch {}", group[0]), {DataType::kBool, Dims()});
      for (const size_t layer : group)
        AddSwitch(*graph, *on, layers_[layer], format, quantization, lowering);
    }
    graph->FreeRemovedNodes();
    InferGraph(*graph);
    const auto model = LoadOnCpu(*graph, lowering);
    const auto state = [](int64_t on) {
      return Tensor::FromInts(DataType::kBool, {}, std::span(&on, 1));
    };
    for (const Sample& sample : samples_) {
      std::vector<Tensor> inputs = sample.InputsOf(graph_);
      const size_t first_switch = inputs.size();
      inputs.resize(first_switch + groups.size(), state(0));
      own_.push_back(Evaluate(*model, inputs));
      for (size_t i = 0; i < groups.size(); ++i) {
        inputs[first_switch + i] = state(1);
        Share(NoiseOf(*model, inputs, own_.back()), groups[i]);
        inputs[first_switch + i] = state(0);
      }
    }
  }

  // For the 16-bit layers that no switch reaches.
  void MeasureTogether(const Group& group) {
    LoweringOptions lowering = lowering_;
    for (const size_t layer : group) {
      for (const Layer::Member& member : layers_[layer].members)
        lowering.int16_nodes.insert(member.name);
    }
    const auto model = LoadOnCpu(*WithFloatOutputs(graph_), lowering);
    for (size_t i = 0; i < samples_.size(); ++i)
      Share(NoiseOf(*model, samples_[i].InputsOf(graph_), own_[i]), group);
  }

  std::vector<double> noise() && { return std::move(noise_); }

 private:
  static double NoiseOf(const rt2::Model& model, std::span<const Tensor> inputs,
                        const Outputs& own) {
    try {
      const Outputs outputs = Evaluate(model, inputs);
      double noise = 0;
      for (size_t i = 0; i < own.size(); ++i) {
        // The budget is for the greatest error, which in some layers is far above the rest.
        const auto [greatest, mean_square] = Compare(own[i], outputs[i], {});
        noise += (mean_square + std::pow(std::min(greatest, 1.0) / kUsualPeak, 2)) / 2;
      }
      return noise;
    } catch (const rt2::Error& error) {
      if (!RefusesInputs(error)) throw;
      return 1;
    }
  }

  void Share(double noise, const Group& group) {
    for (const size_t layer : group) noise_[layer] += noise / group.size() / samples_.size();
  }

  const Graph& graph_;
  const LoweringOptions& lowering_;
  std::span<const Layer> layers_;
  std::span<const Sample> samples_;
  std::vector<Outputs> own_;
  std::vector<double> noise_;
};

}  // namespace

size_t AffordableSamples(std::span<const Layer> layers) {
  double flops = 0;
  for (const Layer& layer : layers) flops += layer.flops;
  const double runs = std::min(layers.size(), kMostSwitches) + 1.0;
  return static_cast<size_t>(
      std::clamp<double>(kAffordableFlops / (flops * runs), 1, kMostSamples));
}

std::vector<double> MeasureNoise(const Graph& graph, const LoweringOptions& lowering,
                                 std::span<const Layer> layers, LayerFormat format,
                                 const Quantization* quantization,
                                 std::span<const Sample> samples) {
  Group switched;
  Group others;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].Takes(format)) (layers[i].products.empty() ? others : switched).push_back(i);
  }
  if (switched.empty() && others.empty()) return std::vector<double>(layers.size());
  std::vector<Group> groups(std::min(switched.size(), kMostSwitches));
  for (size_t i = 0; i < switched.size(); ++i)
    groups[i * groups.size() / switched.size()].push_back(switched[i]);
  Probe probe(graph, lowering, layers, samples);
  probe.MeasureEach(groups, format, quantization);
  if (!others.empty()) probe.MeasureTogether(others);
  std::vector<double> noise = std::move(probe).noise();
  // A layer that showed none on so few samples is still not free.
  const double least = format == LayerFormat::kInt16 ? 1e-18 : 1e-14;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].Takes(format)) noise[i] += least;
  }
  return noise;
}

}  // namespace ge
