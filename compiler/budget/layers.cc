#include "compiler/budget/layers.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "compiler/lowering/core/core_builder.h"
#include "compiler/lowering/core/source_lines.h"
#include "compiler/lowering/evaluate.h"
#include "compiler/lowering/lowered_model.h"
#include "compiler/lowering/precision/decisions.h"
#include "runtime_rt2/encodings/int16_blocks.h"

namespace ge {
namespace {

constexpr auto kProductOps = std::to_array<std::string_view>(
    {"BatchMatMul", "BatchMatMulV2", "Conv", "Conv2D", "Conv2DTranspose", "ConvTranspose",
     "DepthwiseConv2D", "Einsum", "GEMM", "MatMul", "MatMulV2"});

using NodesByName = std::map<std::string_view, std::vector<Node*>>;

bool IsProduct(const Node* node) { return std::ranges::count(kProductOps, node->type()) > 0; }

Layer LayerOf(const ProductStep& step, const NodesByName& by_name, const LoweringOptions& options) {
  Layer layer = {.flops = step.flops};
  std::vector<Node*> nodes;
  bool kept = false;
  for (const std::string& name : step.nodes) {
    kept = kept || options.kept_nodes.contains(name);
    if (const auto named = by_name.find(name); named != by_name.end())
      nodes.insert(nodes.end(), named->second.begin(), named->second.end());
  }
  const bool is_plain = std::ranges::any_of(nodes, IsProduct);
  if (is_plain) std::erase_if(nodes, std::not_fn(IsProduct));
  // What follows the product in a larger op's step only finishes it.
  if (!is_plain && nodes.size() > 1) nodes.resize(1);
  for (const Node* node : nodes) layer.members.push_back({node->name(), node->type()});

  if (kept) {
    layer.note = "--keep_dtype lists it";
  } else if (std::ranges::any_of(nodes, [](const Node* node) { return node->graph().owner(); })) {
    layer.note = "8 bits are not calibrated inside an If or Loop";
  } else if (!is_plain) {
    layer.note = "its op has no 8-bit form";
  } else {
    for (Node* node : nodes) {
      if (std::optional<ConstantProduct> product = MatchConstantProduct(*node))
        layer.products.push_back(*std::move(product));
    }
    if (layer.products.size() < nodes.size()) {
      layer.products.clear();
      layer.note = "8 bits need a plain product with constant float32 weights";
    }
  }
  return layer;
}

bool ReadSameRows(const Layer& first, const Layer& second) {
  return !first.products.empty() && !second.products.empty() && !first.products[0].is_conv &&
         &first.products[0].input() == &second.products[0].input();
}

void Join(Layer& layer, const Layer& other) {
  layer.members.insert(layer.members.end(), other.members.begin(), other.members.end());
  layer.products.insert(layer.products.end(), other.products.begin(), other.products.end());
  layer.flops += other.flops;
}

bool MultipliesInt16(const Node& node) {
  const auto is_int16 = [](const Value* input) {
    const std::optional<WeightFormat> format =
        input != nullptr ? WeightFormatOf(*input) : std::nullopt;
    return format && rt2::IsForInt16Products(format->encoding);
  };
  return NumberFormatOf(node) == DataType::kInt16 &&
         (node.Is("FusedAttention") || std::ranges::any_of(node.inputs(), is_int16));
}

// Lowering knows where 16 bits gain nothing, so it is offered all and asked what it took.
std::set<std::string> NodesThatTakeInt16(const Graph& graph, std::span<const Layer> layers,
                                         LoweringOptions options) {
  for (const Layer& layer : layers) {
    for (const Layer::Member& member : layer.members) options.int16_nodes.insert(member.name);
  }
  std::set<std::string> names;
  const LoweredModel model = LowerModel(graph, options, kEvaluator);
  for (const Graph* part : WithSubgraphs(*model.graphs.front())) {
    for (const Node* node : part->Nodes()) {
      if (!MultipliesInt16(*node)) continue;
      for (const std::string& name : SourceNames(*node)) names.insert(WithoutSourceLine(name));
    }
  }
  return names;
}

}  // namespace

void StepCounter::Add(std::span<const rt2::StepRecord> profile, double weight) {
  for (const rt2::StepRecord& record : profile) {
    if (record.flops == 0 || record.kernel.starts_with("Quantized")) continue;
    size_t place = steps_.size();
    std::vector<std::string> names;
    for (const std::string_view name : record.nodes) names.push_back(WithoutSourceLine(name));
    for (const std::string& name : names) {
      if (const auto known = places_.find(name); known != places_.end())
        place = std::min(place, known->second);
    }
    if (place == steps_.size()) steps_.emplace_back();
    steps_[place].flops += record.flops * weight;
    for (const std::string& name : names) {
      if (places_.emplace(name, place).second) steps_[place].nodes.emplace_back(name);
    }
  }
}

bool Layer::Takes(LayerFormat format) const {
  if (format == LayerFormat::kInt16) return std::ranges::any_of(members, &Member::takes_int16);
  if (format == LayerFormat::kInt8) return takes_int8;
  return format == LayerFormat::kFloat32 || takes_blocks;
}

std::vector<Layer> FindLayers(Graph& graph, std::span<const ProductStep> steps,
                              const LoweringOptions& lowering) {
  NodesByName by_name;
  for (const Graph* part : WithSubgraphs(graph)) {
    for (Node* node : part->SortedOperations()) by_name[node->name()].push_back(node);
  }
  std::vector<Layer> layers;
  for (const ProductStep& step : steps) {
    Layer layer = LayerOf(step, by_name, lowering);
    if (!layers.empty() && ReadSameRows(layers.back(), layer)) {
      Join(layers.back(), layer);
    } else if (!layer.members.empty()) {
      layers.push_back(std::move(layer));
    }
  }
  const std::set<std::string> narrowed = NodesThatTakeInt16(graph, layers, lowering);
  for (Layer& layer : layers) {
    for (size_t i = 0; i < layer.members.size(); ++i) {
      // A depthwise filter stays in floats, also in a step whose other products do not.
      const bool is_depthwise = !layer.products.empty() && layer.products[i].is_depthwise();
      layer.members[i].takes_int16 = !is_depthwise && narrowed.contains(layer.members[i].name);
    }
  }
  return layers;
}

}  // namespace ge
