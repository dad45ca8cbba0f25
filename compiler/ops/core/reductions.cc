// Ops that combine the elements along some axes.
#include <algorithm>
#include <numeric>

#include "compiler/ir/op_def.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/formula.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

using Combiner = Expr (*)(Expr, Expr);

std::optional<Dims> ReducedElements(const Inference& op, const Dims& result, Combiner combine) {
  if (combine == nullptr || op.dtype(0) != DataType::kInt64 || Product(result) != 1)
    return std::nullopt;
  const std::optional<Dims> elements = op.input(0)->elements();
  if (!elements || elements->empty()) return std::nullopt;
  try {
    return Dims{
        std::accumulate(elements->begin() + 1, elements->end(), elements->front(), combine)};
  } catch (const rt2::Error&) {
    // It overflowed, so the op is left to its kernel, which wraps.
    return std::nullopt;
  }
}

void InferReduce(Inference& op, Combiner combine) {
  const std::vector<size_t> axes = op.Axes(op.ConstantInts(1), op.rank(0));
  Dims dims;
  for (size_t axis = 0; axis < op.rank(0); ++axis) {
    const bool reduced = std::ranges::count(axes, axis) > 0;
    if (!reduced || op.attr<bool>("keep_dims")) dims.push_back(reduced ? 1 : op.dims(0)[axis]);
  }
  op.SetOutput(0, op.dtype(0), dims, ReducedElements(op, dims, combine));
}

bool ReducesAllByDefault(const Node& node) {
  return !node.attr<bool>("noop_with_empty_axes") && Product(node.input(1)->dims()) == 0;
}

std::vector<Value*> ExpandReduceAll(Expansion& op) {
  Ints axes(op.rank(0));
  std::iota(axes.begin(), axes.end(), 0);
  return {op.builder().Reduce(op.node().type(), op.input(0), axes, op.attr<bool>("keep_dims"))};
}

OpDef ReduceOp(const char* name, const char* doc, Combiner combine) {
  return {.name = name,
          .doc = doc,
          .inputs = {"x", "axes"},
          .attrs = {{"keep_dims", false}},
          .infer = [combine](Inference& op) { InferReduce(op, combine); }};
}

OpDef WithEmptyAxesOption(OpDef def) {
  def.attrs.emplace_back("noop_with_empty_axes", true);
  def.expand = ExpandReduceAll;
  def.expand_if = ReducesAllByDefault;
  return def;
}

void InferArgExtreme(Inference& op) {
  Dims dims = op.dims(0);
  const size_t axis = op.Axis(op.ConstantInt(1), dims.size());
  op.Require(Less(0, dims[axis]), "the axis is empty, so no index can be given");
  dims.erase(dims.begin() + static_cast<int64_t>(axis));
  op.SetOutput(0, op.attr<DataType>("dtype"), dims);
}

OpDef ArgExtremeOp(const char* name, const char* doc) {
  return {.name = name,
          .doc = doc,
          .inputs = {"x", "dimension"},
          .attrs = {{"dtype", DataType::kInt64}, {"select_last_index", false}},
          .infer = InferArgExtreme};
}

void InferCumulate(Inference& op) {
  op.Axis(op.ConstantInt(1), op.rank(0));
  op.SetOutput(0, op.dtype(0), op.dims(0));
}

bool IsExclusive(const Node& node) { return node.attr<int64_t>("exclusive") != 0; }

composite::Array ExclusiveProduct(Expansion& op, composite::Array x, composite::Array axis) {
  const int64_t shift = composite::Flag(op, "reverse") ? -1 : 1;
  return composite::Apply("CumProd", {x.Pad(op.ConstantInt(1), shift, -shift, 1), axis},
                          {{"reverse", op.attr<int64_t>("reverse")}});
}

std::vector<OpDef> ReductionOps() {
  return {
      WithEmptyAxesOption(ReduceOp("ReduceSum", "The sum over the axes.", operator+)),
      WithEmptyAxesOption(ReduceOp("ReduceMean", "The mean over the axes.", nullptr)),
      ReduceOp("ReduceProd", "The product over the axes.", operator*),
      ReduceOp("ReduceMax", "The greatest element over the axes.", Max),
      ReduceOp("ReduceMin", "The least element over the axes.", Min),
      ArgExtremeOp("ArgMaxV2", "The index of the greatest element along `dimension`."),
      ArgExtremeOp("ArgMinV2", "The index of the least element along `dimension`."),
      {.name = "CumSum",
       .doc = "The running sum along `axis`.",
       .inputs = {"x", "axis"},
       .attrs = {{"exclusive", 0}, {"reverse", 0}},
       .infer = InferCumulate},
      {.name = "CumProd",
       .doc = "The running product along `axis`.",
       .inputs = {"x", "axis"},
       .attrs = {{"exclusive", 0}, {"reverse", 0}},
       .infer = InferCumulate,
       .expand = composite::Formula(ExclusiveProduct),
       .expand_if = IsExclusive},
  };
}

const BuiltinOps kOps(ReductionOps);

}  // namespace
}  // namespace ge
