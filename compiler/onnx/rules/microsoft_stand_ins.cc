// Ops that ONNX Runtime had before ONNX had their like.
#include "compiler/onnx/rules/parts.h"

namespace ge::onnx {
namespace {

void Range(NodeImport& n) {
  Value* start = n.input(0);
  Value* delta =
      n.optional(2) != nullptr ? n.input(2) : n.Helper("CastLike", {n.IntScalar(1), start});
  n.Emit(n.target(), {start, n.input(1), delta});
}

void ExpandDims(NodeImport& n) {
  n.Emit(n.target(), {n.input(0), n.Helper("Reshape", {n.input(1), n.IntList({1})})});
}

// The amounts may be a matrix of one row.
void Pad(NodeImport& n) {
  n.Emit(n.target(),
         {n.input(0), n.Helper("Reshape", {n.input(1), n.IntList({-1})}), n.optional(2)});
}

void Unique(NodeImport& n) {
  n.Emit(n.target(), n.inputs(), {{"sorted", 0}});
  for (const size_t port : {1, 2}) n.SetResult(port, {n.result(port + 1)});
}

// Padding a transposed convolution crops its result.
void ConvTransposeWithDynamicPads(NodeImport& n) {
  n.Ignore("kernel_shape");
  n.Emit(n.target(), {n.input(0), n.input(1), n.optional(3)});
  if (n.optional(2) == nullptr) return;
  Value* sides = n.Helper("Reshape", {n.Helper("Neg", {n.input(2)}), n.IntList({2, -1})});
  Value* all_axes = n.Helper("Pad", {sides, n.IntList({0, 2, 0, 0})});
  n.Then("Pad", {n.Helper("Reshape", {all_axes, n.IntList({-1})})});
}

std::vector<Rule> StandInRules() {
  return InMicrosoftDomain({
      {"Range", Range},
      {"ExpandDims", ExpandDims},
      {"Pad", Pad},
      {"Unique", Unique},
      {"ConvTransposeWithDynamicPads", ConvTransposeWithDynamicPads},
      {"GridSample", ImportGridSample},
  });
}

const ImportRules kRules(StandInRules);

}  // namespace
}  // namespace ge::onnx
