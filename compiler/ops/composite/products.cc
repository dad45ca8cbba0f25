// Matrix products under their other names, and the determinant.
#include <span>
#include <utility>
#include <vector>

#include "compiler/ops/composite/elimination.h"
#include "compiler/ops/core/dense.h"
#include "compiler/ops/formula.h"
#include "compiler/ops/inference.h"

namespace ge::composite {
namespace {

Array Multiply(Array a, Array b, std::string_view turn_a, std::string_view turn_b,
               Array bias = {}) {
  const Expansion& op = a.op();
  return Apply("BatchMatMulV2", {a, b, bias},
               {{"adj_x1", Flag(op, turn_a)}, {"adj_x2", Flag(op, turn_b)}});
}

Array PlainMatMul(Expansion& /*op*/, Array a, Array b, Array bias) {
  return Multiply(a, b, "transpose_x1", "transpose_x2", bias);
}

Array MatMulV2(Expansion& op, Array a, Array b, Array bias, Array offset_w) {
  RequireDefault(op, "offset_x");
  if (offset_w) op.Fail(Code::kUnsupported, "offset_w is not supported; subtract it first");
  const bool is_row = a.rank() == 1 && op.node().FindAttr("_vector_is_row") != nullptr;
  return PlainMatMul(op, is_row ? a.Unsqueeze(0) : a, b, bias);
}

Array BatchMatMul(Expansion& /*op*/, Array a, Array b) {
  return Multiply(a, b, "adj_x1", "adj_x2");
}

bool IsOne(Array factor) {
  const Tensor* constant = factor.value()->constant();
  return constant != nullptr && constant->count() == 1 && constant->ToFloats()[0] == 1;
}

// A factor of 1 is left out, so that the sum can join the product's step.
Array Scaled(Array x, Array factor) {
  if (IsOne(factor)) return x;
  const Array exact = IsFloat(factor.dtype()) ? x.AsFloats() : x;
  return (exact * exact.Like(factor.count() == 1 ? factor.Scalar() : factor)).As(x.dtype());
}

// Passes make this op by the thousand, and expanding each to learn its type is slow.
void InferGemm(Inference& op) {
  Dims dims = op.Broadcast(
      ProductDims(op, op.attr<bool>("transpose_a"), op.attr<bool>("transpose_b")), op.dims(2));
  for (const size_t factor : {3, 4}) {
    if (Product(op.dims(factor)) != 1) dims = op.Broadcast(dims, op.dims(factor));
  }
  op.SameType(0, 1);
  op.SetOutput(0, op.SameType(0, 2), std::move(dims));
}

Array Gemm(Expansion& /*op*/, Array a, Array b, Array c, Array alpha, Array beta) {
  // A term that overflows 16 bits may fit them again once it is scaled.
  const auto wide = [&](Array x) { return IsOne(alpha) && IsOne(beta) ? x : x.Widened(); };
  const Array product = Multiply(wide(a), wide(b), "transpose_a", "transpose_b");
  return (Scaled(product, alpha) + Scaled(wide(c), beta)).As(a.dtype());
}

// Every group multiplies every row, which needs far less memory than gathering the weights.
Array GroupedMatMul(Expansion& op, Array x, Array weights, Array groups, Array bias) {
  op.RequireRank(0, 2);
  op.RequireRank(1, 3);
  Array all = MatMul(x, Flag(op, "transB") ? weights.Transposed() : weights).MoveAxis(0, 1);
  if (bias) all = all + bias;
  return Apply("GatherV2", {all, groups, Sizes(op, {1})}, {{"batch_dims", 1}});
}

// Det with an array for each element, so that the batch lies along the vectors.
Array SmallDeterminants(Array matrices, int64_t size) {
  std::vector<Arrays> rows(size);
  for (int64_t i = 0; i < size * size; ++i)
    rows[i / size].push_back(matrices.At(1, i / size).At(1, i % size));
  Array result = matrices.Like(1);
  for (int64_t turn = 0; turn < size; ++turn) {
    Arrays& top = rows[turn];
    for (Arrays& row : std::span(rows).subspan(turn + 1)) {
      const Array swaps = Abs(row[turn]) > Abs(top[turn]);
      result = Where(swaps, -result, result);
      for (int64_t i = turn; i < size; ++i)
        row[i] = Where(swaps, std::exchange(top[i], Where(swaps, row[i], top[i])), row[i]);
    }
    result = result * top[turn];
    for (Arrays& row : std::span(rows).subspan(turn + 1)) {
      const Array factor = row[turn] / Where(Equals(top[turn], 0), 1, top[turn]);
      for (int64_t i = turn + 1; i < size; ++i) row[i] = row[i] - factor * top[i];
    }
  }
  return result;
}

// Gaussian elimination with partial pivoting; each turn removes a row and a column.
Array Det(Expansion& op, Array x) {
  const int64_t size = RowsToEliminate(op, x);
  const Dims batch = x.dims(0, x.rank() - 2);
  Array matrix = x.Reshape({Product(batch), size, size});
  constexpr int64_t kMostSmallRows = 4;
  if (size > 0 && size <= kMostSmallRows) return SmallDeterminants(matrix, size).Reshape(batch);
  Array result = x.Like(1).BroadcastTo({Product(batch), 1, 1});
  for (int64_t left = size; left > 0; --left) {
    const Array chosen =
        Apply("ArgMaxV2", {Abs(matrix.Slice(2, 0, 1)), Sizes(op, {1})}).Unsqueeze(1);
    const Array row = matrix.GatherElements(1, chosen.BroadcastTo({Product(batch), 1, left}));
    const Array pivot = row.Slice(2, 0, 1);
    result = result * Where(Equals(chosen, 0), pivot, -pivot);
    const Array swapped =
        Where(Equals(Iota(op, left).Unsqueeze(1), chosen), matrix.Slice(1, 0, 1), matrix);
    const Array rest = swapped.Slice(1, 1, left - 1);
    const Array factor = rest.Slice(2, 0, 1) / Where(Equals(pivot, 0), 1, pivot);
    matrix = (rest - factor * row).Slice(2, 1, left - 1);
  }
  return result.Reshape(batch);
}

std::vector<OpDef> ProductOps() {
  return {
      {.name = "MatMul",
       .doc = "y = x1 @ x2 + bias",
       .inputs = {"x1", "x2", "bias?"},
       .attrs = {{"transpose_x1", false}, {"transpose_x2", false}},
       .expand = Formula(PlainMatMul)},
      {.name = "MatMulV2",
       .doc = "The same as MatMul.",
       .inputs = {"x1", "x2", "bias?", "offset_w?"},
       .attrs = {{"transpose_x1", false}, {"transpose_x2", false}, {"offset_x", 0}},
       .expand = Formula(MatMulV2)},
      {.name = "BatchMatMul",
       .doc = "BatchMatMulV2 without a bias.",
       .inputs = {"x1", "x2"},
       .attrs = {{"adj_x1", false}, {"adj_x2", false}},
       .expand = Formula(BatchMatMul)},
      {.name = "GEMM",
       .doc = "y = alpha * a @ b + beta * c, at any rank.",
       .inputs = {"a", "b", "c", "alpha", "beta"},
       .attrs = {{"transpose_a", false}, {"transpose_b", false}},
       .infer = InferGemm,
       .expand = Formula(Gemm)},
      {.name = "GroupedMatMul",
       .doc = "Multiplies each row by the matrices that its indices choose.",
       .inputs = {"x", "weights", "group_indices", "bias?"},
       .attrs = {{"transB", 0}},
       .expand = Wide(GroupedMatMul)},
      {.name = "Det",
       .doc = "The determinant of each matrix.",
       .inputs = {"x"},
       .expand = Wide(Det)},
  };
}

const BuiltinOps kOps(ProductOps);

}  // namespace
}  // namespace ge::composite
