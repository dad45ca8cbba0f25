#include "compiler/verify/perturbation.h"

#include <algorithm>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace ge {
namespace {

// How many of a float32's bits to drop. Summing in another order costs a few of them, and a 16-bit
// type loses one.
int DroppedBits(DataType dtype) {
  if (dtype == DataType::kFloat16) return 14;
  if (dtype == DataType::kBfloat16) return 17;
  return dtype == DataType::kFloat ? 7 : 0;
}

void Round(Value& value, bool up) {
  const DataType dtype = value.dtype();
  if (DroppedBits(dtype) == 0 || value.uses().empty()) return;
  Graph& graph = value.producer().graph();
  const std::vector<Use> readers(value.uses().begin(), value.uses().end());
  const auto op = [&](std::string type, std::vector<Value*> inputs, Attrs attrs = {}) {
    return graph
        .AddNode({.type = std::move(type), .inputs = std::move(inputs), .attrs = std::move(attrs)})
        .output();
  };
  const auto integer = [&](int64_t number) {
    return graph.AddConst(Tensor::FromInts(DataType::kInt32, {}, {&number, 1}));
  };
  const int64_t dropped = (int64_t{1} << DroppedBits(dtype)) - 1;
  Value* bits = op("BitCast", {op("Cast", {&value}, {{"dst_type", DataType::kFloat}})},
                   {{"to", DataType::kInt32}});
  if (up) bits = op("Add", {bits, integer(dropped)});
  bits = op("BitwiseAnd", {bits, integer(~dropped)});
  Value* rounded =
      op("Cast", {op("BitCast", {bits}, {{"to", DataType::kFloat}})}, {{"dst_type", dtype}});
  if (up) rounded = op("SelectV2", {op("IsInf", {rounded}), &value, rounded});
  graph.SetType(*rounded, value.type());
  for (const Use& reader : readers) graph.SetInput(*reader.node, reader.port, rounded);
}

// An op from bytes to bytes rounds inside, which only its scales can reach.
bool IsScaleOfQuantizedOp(const Value& value) {
  const auto is_bytes = [](const Value* x) {
    return x != nullptr && IsInteger(x->dtype()) && SizeOf(x->dtype()) == 1;
  };
  return value.dtype() == DataType::kFloat &&
         std::ranges::any_of(value.uses(), [&](const Use& use) {
           return std::ranges::any_of(use.node->inputs(), is_bytes) &&
                  std::ranges::any_of(use.node->outputs(), is_bytes);
         });
}

// What follows from constants and sizes alone may decide shapes, and is left as it is.
std::vector<Value*> RoundedValues(const Graph& graph) {
  std::vector<bool> varies(graph.id_limit());
  std::vector<Value*> values;
  for (const Node* node : graph.SortedNodes()) {
    const auto input_varies = [&](const Value* input) {
      return input != nullptr && varies[input->producer().id()];
    };
    const bool reads_sizes = node->Is("Shape") || node->Is("Size");
    varies[node->id()] =
        node->Is("Data") || (!reads_sizes && std::ranges::any_of(node->inputs(), input_varies));
    if (node->Is("Data") && graph.owner() != nullptr) continue;
    for (Value* output : node->outputs()) {
      if (varies[node->id()] || IsScaleOfQuantizedOp(*output)) values.push_back(output);
    }
  }
  return values;
}

}  // namespace

std::unique_ptr<Graph> WithPerturbedRounding(const Graph& graph, size_t variant) {
  std::unique_ptr<Graph> copy = graph.Clone();
  std::mt19937_64 random(variant / 2);
  for (const Graph* part : WithSubgraphs(*copy)) {
    for (Value* value : RoundedValues(*part)) Round(*value, (random() + variant) % 2 == 0);
  }
  return copy;
}

}  // namespace ge
