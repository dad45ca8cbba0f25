#include "compiler/onnx/rules/parts.h"

#include <utility>

namespace ge::onnx {

std::vector<Rule> InMicrosoftDomain(std::vector<Rule> rules) {
  for (Rule& rule : rules) rule.domain = kMicrosoftDomain;
  return rules;
}

void IgnoreIf(NodeImport& n, std::string_view key, int64_t value) {
  if (n.Peek<int64_t>(key) == value) n.Ignore(key);
}

Value* Plus(NodeImport& n, Value* x, Value* addend) {
  return addend == nullptr ? x : n.Helper("Add", {x, addend});
}

Value* AsFloat32(NodeImport& n, Value* x) {
  return x == nullptr ? x : n.Helper("Cast", {x}, {{"dst_type", DataType::kFloat}});
}

Value* InTypeOf(NodeImport& n, Value* x, Value* like) {
  return n.Helper("CastLike", {x, like}, {{"rounds", false}});
}

Value* Pick(NodeImport& n, Value* x, Value* indices) {
  return n.Helper("GatherV2", {x, indices, n.IntScalar(0)});
}

Values SplitLastAxis(NodeImport& n, Value* x, int64_t count, const Ints& sizes) {
  NodeSpec split = {.type = sizes.empty() ? "SplitD" : "SplitVD",
                    .inputs = {x},
                    .attrs = {{"split_dim", -1}, {"num_split", count}},
                    .output_count = count};
  if (!sizes.empty()) split.attrs.emplace("size_splits", sizes);
  return n.graph().AddNode(std::move(split)).outputs();
}

Value* ChannelsFirst(NodeImport& n, Value* x) {
  return n.Helper("MoveAxis", {x}, {{"source", -1}, {"destination", 1}});
}

void ThenChannelsLast(NodeImport& n) {
  n.Then("MoveAxis", {}, {{"source", 1}, {"destination", -1}});
}

void ThenReshapeLike(NodeImport& n, Value* like) {
  n.Then("Reshape", {n.Helper("Shape", {like}, {{"dtype", DataType::kInt64}})}, {{"allowzero", 1}});
}

Value* AsFloats(NodeImport& n, Value* sums, Value* a_scale, Value* b_scale, Value* bias) {
  Value* scale = n.Helper("Mul", {AsFloat32(n, a_scale), AsFloat32(n, b_scale)});
  Value* scaled = n.Helper("Mul", {AsFloat32(n, sums), scale});
  return InTypeOf(n, Plus(n, scaled, AsFloat32(n, bias)), b_scale);
}

}  // namespace ge::onnx
