#include "compiler/lowering/precision/block_readers.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/ir/op_def.h"
#include "compiler/lowering/core/axes.h"
#include "compiler/lowering/core/block_weights.h"
#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/precision/decisions.h"
#include "compiler/lowering/precision/other_readers.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

void InferBlockLookup(Inference& op) {
  op.SetOutput(0, DataType::kFloat, Dims{op.dims(op.has(1) ? 1 : 0)[0], op.dims(0)[1]});
}

std::vector<OpDef> BlockOps() {
  OpDef product = {
      .name = "BlockMatMul",
      .doc = "FusedMatMul with the transpose of a DequantizeBlocks, on its codes.",
      .inputs = {"x", "weights", "bias?", "addend?", "after?"},
      .attrs = {{std::string(kActivation), std::vector<double>{0, 0, 0}},
                {"gate", false},
                {"byte_activations", false},
                {"dims", AttrType::kExprs}},
      .internal = true,
      .infer = [](Inference& op) { op.SetOutput(0, DataType::kFloat, op.attr<Dims>("dims")); }};
  return {std::move(product),
          {.name = "BlockLookup",
           .doc = "Some rows of a DequantizeBlocks, or all, from its codes.",
           .inputs = {"weights", "indices?"},
           .internal = true,
           .infer = InferBlockLookup}};
}

const BuiltinOps kOps(BlockOps);

void KeepForProduct(LazyBuilder& builder, Node& product) {
  const std::optional<BlockWeights> blocks = BlockWeightsOf(*product.input(kWeights));
  if (!blocks || blocks->channel_axis != 1 || product.output()->dtype() != DataType::kFloat) return;
  NodeSpec spec = {.type = "BlockMatMul", .inputs = WithInputs(product).inputs};
  Value*& weights = spec.inputs[kWeights];
  weights = AsOneDequantization(*builder, weights);
  SetActivation(spec.attrs, kActivation, ActivationOf(product));
  spec.attrs["gate"] = product.input(kAfter) != nullptr && product.attr<bool>("gate");
  spec.attrs["byte_activations"] = weights->producer().attr<bool>("byte_activations") &&
                                   NumberFormatOf(product) != DataType::kFloat;
  Value* result = AddFused(*builder, std::move(spec), product.output()->dims(), {&product});
  builder.graph().ReplaceUses(*product.output(), *result);
  builder.graph().RemoveNode(product);
}

void KeepForGather(LazyBuilder& builder, Node& gather) {
  const std::optional<BlockWeights> blocks = BlockWeightsOf(*gather.input(0));
  if (!blocks || !blocks->exact || blocks->channel_axis != AxesIn(*gather.input(2), 2)[0]) return;
  builder->set_origin(gather.name());
  Value* weights = AsOneDequantization(*builder, gather.input(0));
  const AtRunTime at_run_time(builder.context());
  Value* indices = gather.input(1);
  Value* rows =
      builder->Op("BlockLookup", {weights, builder->Reshape(indices, {Product(indices->dims())})});
  rows = builder->Cast(builder->Cast(rows, weights->dtype()), gather.output()->dtype());
  if (blocks->channel_axis == 1) rows = builder->Transpose(rows, {1, 0});
  builder.graph().ReplaceUses(*gather.output(), *builder->Reshape(rows, gather.output()->dims()));
  builder.graph().RemoveNode(gather);
}

// Has a run compute the constants that are made from block-quantised weights.
class Decoder {
 public:
  explicit Decoder(LazyBuilder& builder) : builder_(builder) {}

  void Run() {
    for (const Use& use : FindReads()) {
      const AtRunTime at_run_time(builder_.context());
      builder_->set_origin(use.node->name());
      builder_.graph().SetInput(*use.node, use.port, Decoded(use.node->input(use.port)));
    }
  }

 private:
  std::vector<Use> FindReads() {
    std::vector<Use> reads;
    for (const Node* source : builder_.graph().Nodes("DequantizeBlocks")) {
      std::vector<const Value*> open = {source->output()};
      while (!open.empty()) {
        const Value& value = *open.back();
        open.pop_back();
        // A small part is better stored as floats.
        if (2 * CountOf(value.dims()) < CountOf(source->output()->dims()) ||
            !decoded_.emplace(&value, nullptr).second)
          continue;
        for (const Use& use : value.uses()) {
          if (use.node->constant_number()) {
            open.insert(open.end(), use.node->outputs().begin(), use.node->outputs().end());
          } else if (TakesAnyTensor(*use.node) && MayDecodeInEachRun(value)) {
            reads.push_back(use);
          }
        }
      }
    }
    std::ranges::sort(reads, {},
                      [](const Use& use) { return std::tuple(use.node->id(), use.port); });
    return reads;
  }

  Value* Decoded(Value* value) {
    if (!decoded_.contains(value)) return value;
    Value*& decoded = decoded_[value];
    if (decoded != nullptr) return decoded;
    if (value->producer().Is("DequantizeBlocks"))
      return decoded = builder_->Cast(builder_->Op("BlockLookup", {value}), value->dtype());
    NodeSpec spec = WithInputs(value->producer());
    for (Value*& input : spec.inputs) input = Decoded(input);
    return decoded = builder_->Add(std::move(spec))[value->port()];
  }

  LazyBuilder& builder_;
  std::unordered_map<const Value*, Value*> decoded_;  // Null until it is needed.
};

}  // namespace

void KeepBlockWeights(LazyBuilder& builder) {
  Graph& graph = builder.graph();
  if (graph.Nodes("DequantizeBlocks").empty()) return;
  for (Node* node : graph.SortedOperations()) {
    if (node->constant_number()) continue;
    if (node->Is("BatchMatMulV2") || node->Is("FusedMatMul")) {
      KeepForProduct(builder, *node);
    } else if (node->Is("GatherV2")) {
      KeepForGather(builder, *node);
    }
  }
  builder.RemoveDeadNodes();
  Decoder(builder).Run();
}

}  // namespace ge
