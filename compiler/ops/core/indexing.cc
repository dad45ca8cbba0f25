// Ops that read or write at indices held in a tensor. A negative index counts from the end.
#include <numeric>
#include <utility>

#include "compiler/ir/not_yet_known.h"
#include "compiler/ir/op_def.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/core/elements.h"
#include "compiler/ops/formula.h"
#include "compiler/ops/inference.h"
#include "compiler/ops/settled_sizes.h"

namespace ge {
namespace {

using composite::Array;
using rt2::Code;

void RequireIndices(const OpCall& op, size_t port) {
  if (op.dtype(port) != DataType::kInt32 && op.dtype(port) != DataType::kInt64) {
    op.Fail(Code::kShapeMismatch, "its indices must be int32 or int64, not {}",
            Name(op.dtype(port)));
  }
}

Dims Joined(std::span<const Expr> front, std::span<const Expr> back) {
  Dims dims(front.begin(), front.end());
  dims.insert(dims.end(), back.begin(), back.end());
  return dims;
}

void RequireSameSizes(OpCall& op, std::span<const Expr> a, std::span<const Expr> b,
                      const std::string& what) {
  if (a.size() != b.size()) {
    op.Fail(Code::kShapeMismatch, "{} must have the shape {}, not {}", what, ToString(b),
            ToString(a));
  }
  for (size_t axis = 0; axis < a.size(); ++axis) {
    op.Require(Equal(a[axis], b[axis]), what + " must have the size {} on axis {}, not {}",
               {b[axis], static_cast<int64_t>(axis), a[axis]});
  }
}

void InferIota(Inference& op) {
  op.RequireRank(0, 0);
  const Dims dims = op.ReadInts(0);
  std::optional<Dims> elements;
  if (IsTracked(dims) && dims[0].bounds().min >= 0) {
    Ints counted(*dims[0].constant());
    std::iota(counted.begin(), counted.end(), 0);
    elements = ToDims(counted);
  }
  op.SetOutput(0, DataType::kInt64, dims, elements);
}

std::optional<Dims> GatheredElements(const Inference& op, size_t axis, const Dims& result) {
  if (IsFloat(op.dtype(0)) || !IsTracked(result) || !IsTracked(op.dims(0))) return std::nullopt;
  const std::optional<Dims> source = op.input(0)->elements();
  const std::optional<Dims> picks = op.input(1)->elements();
  const std::optional<Ints> indices = picks ? Constants(*picks) : std::nullopt;
  if (!source || !indices || source->empty()) return std::nullopt;
  const Ints shape = *Constants(op.dims(0));
  const int64_t inner = RowMajorStrides(shape)[axis];
  Dims elements;
  for (auto row = source->begin(); row != source->end(); row += shape[axis] * inner) {
    for (const int64_t index : *indices) {
      if (index < -shape[axis] || index >= shape[axis]) return std::nullopt;
      const auto first = row + ((index < 0 ? index + shape[axis] : index) * inner);
      elements.insert(elements.end(), first, first + inner);
    }
  }
  return elements;
}

size_t BatchRank(const OpCall& op, size_t most) {
  const int64_t given = op.attr<int64_t>("batch_dims");
  const int64_t count = given < 0 ? given + static_cast<int64_t>(op.rank(1)) : given;
  if (count < 0 || std::cmp_greater(count, most)) {
    op.Fail(Code::kShapeMismatch, "batch_dims is {}, but it can be at most {}", given, most);
  }
  return count;
}

Dims GatherShape(OpCall& op) {
  const std::span<const Expr> x = op.dims(0);
  const std::span<const Expr> indices = op.dims(1);
  const size_t axis = op.Axis(op.ConstantInt(2), x.size());
  const size_t batch = BatchRank(op, std::min(axis, indices.size()));
  RequireSameSizes(op, indices.first(batch), x.first(batch), "the batch of indices");
  return Joined(Joined(x.first(axis), indices.subspan(batch)), x.subspan(axis + 1));
}

bool IsBatchedGather(const Node& node) { return node.attr<int64_t>("batch_dims") != 0; }

void InferGather(Inference& op) {
  RequireIndices(op, 1);
  const Dims dims = GatherShape(op);
  const size_t axis = op.Axis(op.ConstantInt(2), op.rank(0));
  op.SetOutput(0, op.dtype(0), dims, GatheredElements(op, axis, dims));
}

std::vector<Value*> ExpandBatchedGather(Expansion& op) {
  Builder& b = op.builder();
  const Dims result = GatherShape(op);
  const std::span<const Expr> x = op.dims(0);
  const size_t axis = op.Axis(op.ConstantInt(2), x.size());
  const size_t batch_rank = BatchRank(op, axis);
  const Expr batch = Product(x.first(batch_rank));
  const Expr outer = Product(x.subspan(batch_rank, axis - batch_rank));
  const Expr inner = Product(x.subspan(axis + 1));
  const Expr picks = Product(std::span(op.dims(1)).subspan(batch_rank));
  Value* source = b.Reshape(op.input(0), {batch, outer, x[axis], inner});
  Value* indices =
      b.BroadcastTo(b.Reshape(op.input(1), {batch, 1, picks, 1}), {batch, outer, picks, inner});
  return {b.Reshape(b.Op("GatherElements", {source, indices}, {{"dim", 2}}), result)};
}

// Off the indexed axis, the indices may cover less than x, but not more.
void RequireIndicesInside(Inference& op, const char* axis_key) {
  RequireIndices(op, 1);
  op.RequireRank(1, op.rank(0));
  const size_t indexed = op.Axis(op.attr<int64_t>(axis_key), op.rank(0));
  for (size_t axis = 0; axis < op.rank(0); ++axis) {
    if (axis == indexed) continue;
    op.Require(LessEqual(op.dims(1)[axis], op.dims(0)[axis]),
               "on axis {} the indices have the size {}, but the data only {}",
               {static_cast<int64_t>(axis), op.dims(1)[axis], op.dims(0)[axis]});
  }
}

void InferGatherElements(Inference& op) {
  RequireIndicesInside(op, "dim");
  op.SetOutput(0, op.dtype(0), op.dims(1));
}

// The shape of what the index tuples on the last axis of input 1 select from input 0.
Dims SelectedShape(Inference& op, size_t batch) {
  RequireIndices(op, 1);
  const std::span<const Expr> indices = op.dims(1);
  const std::optional<int64_t> depth = indices.empty() ? std::nullopt : indices.back().constant();
  if (!depth && !indices.empty()) {
    throw NotYetKnown(
        rt2::Text("{}: the last size of its indices {} must be fixed; see --input_shape",
                  op.node().Label(), ToString(indices)));
  }
  if (!depth || batch + *depth > op.rank(0)) {
    op.Fail(Code::kShapeMismatch,
            "the last size of its indices {} must be at most the {} axes that they index",
            ToString(indices), op.rank(0) - batch);
  }
  return Joined(indices.first(indices.size() - 1), std::span(op.dims(0)).subspan(batch + *depth));
}

void InferGatherNd(Inference& op) {
  const size_t batch = BatchRank(op, std::max<size_t>(std::min(op.rank(0), op.rank(1)), 1) - 1);
  RequireSameSizes(op, std::span(op.dims(1)).first(batch), std::span(op.dims(0)).first(batch),
                   "the batch of indices");
  op.SetOutput(0, op.dtype(0), SelectedShape(op, batch));
}

void InferScatter(Inference& op, const Dims& updated) {
  const auto& reduction = op.attr<std::string>("reduction");
  if (reduction != "none" && reduction != "add" && reduction != "mul" && reduction != "max" &&
      reduction != "min") {
    op.Fail(Code::kUnsupported, "its reduction '{}' is none of none, add, mul, max, min and mean",
            reduction);
  }
  RequireSameSizes(op, op.dims(2), updated, "the updates");
  op.SetOutput(0, op.SameType(0, 2), op.dims(0));
}

void InferScatterElements(Inference& op) {
  RequireIndicesInside(op, "axis");
  InferScatter(op, op.dims(1));
}

void InferScatterNd(Inference& op) { InferScatter(op, SelectedShape(op, 0)); }

bool TakesMean(const Node& node) { return node.attr<std::string>("reduction") == "mean"; }

// The data's own element counts too. Integers round down.
Array ScatterMean(Expansion& op, Array data, Array indices, Array updates) {
  Attrs attrs = composite::AttrsFor(op, op.node().type());
  attrs["reduction"] = "add";
  const DataType wide = IsFloat(data.dtype())               ? DataType::kDouble
                        : data.dtype() == DataType::kUint64 ? DataType::kUint64
                                                            : DataType::kInt64;
  const auto total = [&](Array own, Array added) {
    return composite::Apply(op.node().type(), {own.As(wide), indices, added.As(wide)}, attrs);
  };
  const Array sum = total(data, updates);
  const Array count =
      total(data.Like(1).BroadcastTo(data.dims()), data.Like(1).BroadcastTo(updates.dims()));
  return ((IsFloat(wide) ? sum : sum - sum % count) / count).As(data.dtype());
}

Dims WeightedGatherShape(const OpCall& op) {
  Dims dims = op.dims(0);
  const size_t axis = op.attr<int64_t>("axis");
  dims[axis] = op.dims(1)[1 + axis];
  return dims;
}

// Only formulas make this op, so its inputs fit one another.
void InferWeightedGather(Inference& op) { op.SetOutput(0, op.dtype(0), WeightedGatherShape(op)); }

bool IsNotFloat32(const Node& node) { return node.input(0)->dtype() != DataType::kFloat; }

Array WeightedGather(Expansion& op, Array x, Array indices, Array weights) {
  const Dims taps = {indices.dim(0)};
  const Array read =
      x.BroadcastTo(Joined(taps, x.dims()))
          .GatherElements(1 + op.attr<int64_t>("axis"),
                          indices.BroadcastTo(Joined(taps, WeightedGatherShape(op))));
  const Array terms = Where(Equals(weights, 0), 0, read * weights);
  return (op.attr<bool>("maximum") ? terms.Amax({0}) : terms.Sum({0})).Without({0});
}

bool HasOpenDepth(const Node& node) {
  const Value* indices = node.input(1);
  return indices != nullptr && indices->type().dims && indices->rank() > 0 &&
         !indices->dims().back().is_constant();
}

// The three ranks leave one length for the index tuples.
Array ScatterNd(Expansion& op, Array data, Array indices, Array updates) {
  if (!HasOpenDepth(op.node())) return ScatterMean(op, data, indices, updates);
  const int64_t depth = data.rank() + indices.rank() - 1 - updates.rank();
  return composite::Apply("ScatterND",
                          {data, composite::WithSize(indices, -1, depth, "indices"), updates},
                          composite::AttrsFor(op, "ScatterND"));
}

std::vector<OpDef> IndexingOps() {
  return {
      {.name = "Iota",
       .doc = "0, 1, ... count - 1 as int64.",
       .inputs = {"count"},
       .internal = true,
       .infer = InferIota},
      {.name = "GatherV2",
       .doc = "The slices of x along `axis` at the indices.",
       .inputs = {"x", "indices", "axis"},
       .attrs = {{"batch_dims", 0}, {"is_preprocessed", false}, {"negative_index_support", false}},
       .infer = InferGather,
       .expand = ExpandBatchedGather,
       .expand_if = IsBatchedGather},
      {.name = "GatherElements",
       .doc = "Each element of y comes from x at its own position, with `index` along `dim`.",
       .inputs = {"x", "index"},
       .attrs = {{"dim", 0}},
       .infer = InferGatherElements},
      {.name = "WeightedGather",
       .doc = "The sum or maximum of GatherElements times a weight, over the taps. Those are the "
              "first axis of the indices and the weights, whose other axes broadcast. "
              "A weight of 0 gives 0, also for infinity and NaN.",
       .inputs = {"x", "indices", "weights"},
       .attrs = {{"axis", AttrType::kInt}, {"maximum", false}},
       .internal = true,
       .infer = InferWeightedGather,
       .expand = composite::Formula(WeightedGather),
       .expand_if = IsNotFloat32},
      {.name = "GatherND",
       .doc = "The slices of the data at the index tuples on the last axis of the indices.",
       .inputs = {"data", "indices"},
       .attrs = {{"batch_dims", 0}},
       .infer = InferGatherNd},
      {.name = "ScatterElements",
       .doc = "The data with the updates written where GatherElements would read.",
       .inputs = {"data", "indices", "updates"},
       .attrs = {{"axis", 0}, {"reduction", "none"}},
       .infer = InferScatterElements,
       .expand = composite::Formula(ScatterMean),
       .expand_if = TakesMean},
      {.name = "ScatterND",
       .doc = "The data with the updates written where GatherND would read.",
       .inputs = {"data", "indices", "updates"},
       .attrs = {{"reduction", "none"}},
       .infer = InferScatterNd,
       .expand = composite::Formula(ScatterNd),
       .expand_if = [](const Node& node) { return TakesMean(node) || HasOpenDepth(node); }},
  };
}

const BuiltinOps kOps(IndexingOps);

}  // namespace
}  // namespace ge
