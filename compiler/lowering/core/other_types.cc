#include "compiler/lowering/core/other_types.h"

#include <utility>

#include "compiler/lowering/core/byte_tensors.h"
#include "compiler/lowering/core/fused_ops.h"

namespace ge {
namespace {

Value* ReduceRows(Builder& builder, const char* type, Value* x) {
  return builder.Reduce(type, x, {std::ssize(x->dims()) - 1}, true);
}

Value* SoftmaxByParts(Builder& b, Value* x) {
  Value* powers = b.Op("Exp", {b.Op("Sub", {x, ReduceRows(b, "ReduceMax", x)})});
  return b.Op("RealDiv", {powers, ReduceRows(b, "ReduceSum", powers)});
}

Value* NormByParts(Builder& b, const Node& node) {
  Value* x = node.input(0);
  if (node.attr<bool>("center")) x = b.Op("Sub", {x, ReduceRows(b, "ReduceMean", x)});
  Value* variance = ReduceRows(b, "ReduceMean", b.Op("Mul", {x, x}));
  Value* padded = b.Op("Add", {variance, b.Scalar(x->dtype(), node.attr<double>("epsilon"))});
  Value* y = b.Op("RealDiv", {x, b.Op("Sqrt", {padded})});
  if (node.input(1) != nullptr) y = b.Op("Mul", {y, node.input(1)});
  return node.input(2) != nullptr ? b.Op("Add", {y, node.input(2)}) : y;
}

Value* ConvThenBias(Builder& b, const Node& node) {
  NodeSpec spec = CopyOf(node);
  spec.inputs = {node.input(kX), node.input(kWeights)};
  Dims along_channels(node.output()->rank() - 1, 1);
  along_channels[0] = node.output()->dims()[1];
  return b.Op("Add", {b.Add(std::move(spec))[0], b.Reshape(node.input(kBias), along_channels)});
}

Value* ComputedIn(DataType dtype, Builder& b, const Node& node) {
  NodeSpec spec = CopyOf(node);
  for (Value* input : node.inputs())
    spec.inputs.push_back(input != nullptr ? b.Cast(input, dtype) : nullptr);
  return b.Cast(b.Add(std::move(spec))[0], node.output()->dtype());
}

Value* PoolAsUnsigned(Builder& b, const Node& node) {
  NodeSpec spec = CopyOf(node);
  spec.inputs = {AsUnsigned(b, node.input(0))};
  return AsType(b, b.Add(std::move(spec))[0], DataType::kInt8);
}

}  // namespace

std::vector<Value*> InSupportedType(CoreBuilder& builder, const Node& node) {
  const DataType dtype = node.output()->dtype();
  const std::string& type = node.type();
  const bool narrow = SizeOf(dtype) < 4;
  if (dtype == DataType::kFloat) return {};
  if (type == "SoftmaxV2") return {SoftmaxByParts(builder, node.input(0))};
  if (type == "Normalize") return {NormByParts(builder, node)};
  if (type == "MaxPool" || type == "AveragePool") {
    if (dtype == DataType::kDouble || (type == "MaxPool" && dtype == DataType::kUint8)) return {};
    if (type == "MaxPool" && dtype == DataType::kInt8) return {PoolAsUnsigned(builder, node)};
    return {ComputedIn(narrow ? DataType::kFloat : DataType::kDouble, builder, node)};
  }
  if (narrow) return {ComputedIn(DataType::kInt32, builder, node)};
  if (node.input(kBias) != nullptr) return {ConvThenBias(builder, node)};
  return {};
}

}  // namespace ge
