// Lowers matrix products, attention, and the ops that work along rows.
#include <utility>
#include <vector>

#include "compiler/lowering/precision/number_formats.h"
#include "compiler/lowering/steps/dense_steps.h"
#include "compiler/lowering/steps/encoded_weights.h"

namespace ge {
namespace {

Expr BatchCount(const Dims& dims) { return Product(std::span(dims).first(dims.size() - 2)); }

// The view with the batch axes of `result`.
View WithBatchOf(const View& view, Dims result) {
  std::copy(view.dims.end() - 2, view.dims.end(), result.end() - 2);
  return view.BroadcastTo(result);
}

void LowerMatMul(OpLowering& op) {
  using Step = contract::MatMul;
  const Value& weights = *op.node().input(kWeights);
  const Dims& dims = op.node().output()->dims();
  if (weights.dtype() != DataType::kFloat) {
    return op.AddStep(fb::CreatePlainMatMul(op.tables()),
                      {{contract::PlainMatMul::kX, WithBatchOf(op.Input(kX), dims)},
                       {contract::PlainMatMul::kW, WithBatchOf(op.Input(kWeights), dims)},
                       {contract::PlainMatMul::kY, op.Output(0)}});
  }
  // With one matrix on the right, the whole batch is one tall product.
  const bool tall = BatchCount(weights.dims()) == 1;
  const std::optional<WeightFormat> packed = WeightFormatOf(weights);
  const auto shaped = [&](const View& view) {
    return tall && view.present() ? op.Reshaped(view, RowDims(view.dims)) : view;
  };
  const View x = tall ? shaped(op.Input(kX)) : WithBatchOf(op.Input(kX), dims);
  const View right = packed ? op.Weight(EncodedSpec(weights))
                            : shaped(WithBatchOf(op.Input(kWeights), tall ? weights.dims() : dims));
  const bool rounds = RoundsRows(op.node());
  op.AddStep(fb::CreateMatMul(op.tables(), EpilogueTable(op), packed && packed->transposed),
             {{Step::kX, MayBeRounded(x, rounds)},
              {Step::kW, right},
              {Step::kBias, OptionalInput(op, kBias)},
              {Step::kAddend, shaped(OptionalInput(op, kAddend, {}, IsRows))},
              {Step::kAfter, shaped(OptionalInput(op, kAfter, {}, IsRows))},
              {Step::kY, MayBeRounded(shaped(op.Output(0, {}, IsRows)), rounds)}});
}

// int16 that is contiguous along `axis`, as words that hold two neighbours each.
View AsWords(OpLowering& op, size_t port, size_t axis) {
  const View given = op.Input(port);
  AxisOrder order = RowMajor(given.rank());
  std::swap(order[axis], order.back());
  View words = given;
  if (!given.IsDense(order) || given.offset != 0) {
    words = op.Temporary(DataType::kInt16, given.dims, order);
    op.Copy({given}, {words});
  }
  words.dims[axis] = FloorDiv(words.dims[axis], 2);
  return View::Dense(words.buffer, DataType::kInt32, words.dims, order);
}

View PackedWords(OpLowering& op, const Value& weights) {
  const int64_t depth = *weights.dims()[weights.rank() - 2].constant() / 2;
  const int64_t columns = *weights.dims().back().constant();
  const auto pack = [=](std::span<const Tensor> sources, std::span<std::byte> packed) {
    const auto* from = reinterpret_cast<const int16_t*>(sources[0].bytes().data());
    std::vector<int16_t> words(2 * depth * columns);
    for (int64_t row = 0; row < 2 * depth; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        words[(row / 2 * columns + column) * 2 + row % 2] = *from++;
    }
    rt2::CodecOf(rt2::Encoding::kPanels)
        .pack({std::as_bytes(std::span(words)).data(), DataType::kInt32, 0, columns, 1},
              {1, depth, columns}, packed.data());
  };
  return op.Weight({.sources = {&weights},
                    .layout = "pairs",
                    .dtype = DataType::kInt32,
                    .shape = {depth, columns},
                    .pack = pack,
                    .encoding = rt2::Encoding::kPanels});
}

void LowerMatMulInt16(OpLowering& op) {
  using Step = contract::MatMul;
  const Value& weights = *op.node().input(kWeights);
  const Dims& dims = op.node().output()->dims();
  const bool packed = BatchCount(weights.dims()) == 1 && IsConstant(weights);
  const auto shaped = [&](const View& view) {
    return packed ? op.Reshaped(view, RowDims(view.dims)) : WithBatchOf(view, dims);
  };
  const View x = shaped(AsWords(op, kX, op.node().input(kX)->rank() - 1));
  const View right =
      packed ? PackedWords(op, weights) : shaped(AsWords(op, kWeights, weights.rank() - 2));
  const View y = shaped(op.Output(0));
  op.AddStep(fb::CreateMatMul(op.tables()), {{Step::kX, x}, {Step::kW, right}, {Step::kY, y}});
}

void LowerSoftmax(OpLowering& op) {
  const View x = op.DenseInput(0, {}, IsRows);
  const View y = op.Output(0, {}, IsRows);
  op.AddStep(fb::CreateSoftmax(op.tables(), op.node().Is("LogSoftmaxV2")),
             {{contract::Softmax::kX, x}, {contract::Softmax::kY, y}});
}

void LowerNormalize(OpLowering& op) {
  using Step = contract::Normalize;
  const auto epsilon = static_cast<float>(op.node().attr<double>("epsilon"));
  op.AddStep(fb::CreateNormalize(op.tables(), epsilon, op.node().attr<bool>("center")),
             {{Step::kX, op.DenseInput(0, {}, IsRows)},
              {Step::kScale, OptionalInput(op, 1)},
              {Step::kShift, OptionalInput(op, 2)},
              {Step::kY, MayBeRounded(op.Output(0, {}, IsRows))}});
}

// Heads lie side by side, as the projections before and after them want.
View OutputByToken(OpLowering& op) { return op.Output(0, {0, 2, 1, 3}, HasContiguousRows); }

void LowerAttention(OpLowering& op) {
  using Step = contract::Attention;
  const Node& node = op.node();
  Dims scores = node.output()->dims();
  scores[3] = node.input(1)->dims()[2];
  const auto mask = [&](size_t port) {
    return node.input(port) != nullptr ? op.Input(port).BroadcastTo(scores) : View();
  };
  const auto cache = [&](size_t port) {
    return node.input(port)->dtype() == DataType::kFloat
               ? op.Input(port)
               : op.DenseInput(port, {}, HasContiguousRows);
  };
  op.AddStep(fb::CreateAttention(op.tables(), static_cast<float>(node.attr<double>("scale")),
                                 static_cast<float>(node.attr<double>("fill")),
                                 node.attr<bool>("guard_nan"), AllowsInt16(node)),
             {{Step::kQ, op.DenseInput(0, {}, HasContiguousRows)},
              {Step::kK, cache(1)},
              {Step::kV, cache(2)},
              {Step::kBias, mask(3)},
              {Step::kKeep, mask(4)},
              {Step::kY, OutputByToken(op)}});
}

void LowerRotary(OpLowering& op) {
  using Step = contract::Rotary;
  const auto input = [&](size_t port) {
    const View view = op.Input(port).BroadcastTo(op.node().output()->dims());
    return HasContiguousRows(view) ? view : op.Dense(view);
  };
  op.AddStep(fb::CreateRotary(op.tables()), {{Step::kX, input(0)},
                                             {Step::kCos, input(1)},
                                             {Step::kSin, input(2)},
                                             {Step::kY, OutputByToken(op)}});
}

const OpLowerings kLowerings({{"BatchMatMulV2", LowerMatMul},
                              {"FusedMatMul", LowerMatMul},
                              {"MatMulInt16", LowerMatMulInt16},
                              {"SoftmaxV2", LowerSoftmax},
                              {"LogSoftmaxV2", LowerSoftmax},
                              {"Normalize", LowerNormalize},
                              {"FusedAttention", LowerAttention},
                              {"FusedRotary", LowerRotary}});

}  // namespace
}  // namespace ge
