// Attention: in 16 bits one kernel, and otherwise two products with a softmax between them.
#include <algorithm>

#include "runtime_rt2/cuda/steps/products.h"

namespace rt2::cuda {
namespace {

using Step = contract::Attention;

// Scores are held for as many groups of heads at a time as fit in this.
constexpr int64_t kScoreBytes = 256 << 20;

void AttendFused(Context& context, const Masking& masking, const Call& call, DataType dtype) {
  const BoundView& y = call[Step::kY];
  const bool direct = y.dtype == dtype && y.HasAlignedRows();
  const BoundView target = direct ? y : context.ScratchWithAlignedRows(dtype, y.dims);
  const BoundView q = context.WithAlignedRows(call[Step::kQ], dtype);
  const BoundView k = context.WithAlignedRows(call[Step::kK], dtype);
  const BoundView v = context.WithAlignedRows(call[Step::kV], dtype);
  LaunchAttention(masking, q, k, v, target, context.stream());
  if (!direct) context.Copy(target, y);
}

void AttendByProducts(Context& context, Masking masking, const Call& call, DataType dtype) {
  const BoundView& y = call[Step::kY];
  const BoundView k = AsBatch(context, call[Step::kK], dtype).Permuted({0, 2, 1});
  const BoundView v = AsBatch(context, call[Step::kV], dtype);
  const int64_t groups = k.dims[0];
  const int64_t keys = k.dims[2];
  // The heads that share their keys are one tall matrix.
  const BoundView q = context.Densely(call[Step::kQ], dtype).AsRows().Split(0, groups);
  const int64_t rows = q.dims[1];
  const BoundView mixed = context.Scratch(DataType::kFloat, y.dims);
  const int64_t most = std::clamp<int64_t>(kScoreBytes / sizeof(float) / rows / keys, 1, groups);
  const BoundView all_scores =
      context.ScratchWithAlignedRows(DataType::kFloat, {most * rows, keys});
  const BoundView all_weights = dtype == DataType::kFloat
                                    ? all_scores
                                    : context.ScratchWithAlignedRows(dtype, all_scores.dims);
  for (int64_t first = 0; first < groups; first += most) {
    const int64_t count = std::min(most, groups - first);
    const BoundView scores = all_scores.Sliced(0, 0, count * rows);
    const BoundView weights = all_weights.Sliced(0, 0, count * rows);
    Multiply(context, {q.Sliced(0, first, count), k.Sliced(0, first, count), dtype}, {}, scores);
    masking.first_row = first * rows;
    LaunchSoftmax(masking, scores, weights, context.stream());
    Multiply(context, {weights.Split(0, count), v.Sliced(0, first, count), dtype}, {},
             mixed.AsRows().Sliced(0, first * rows, count * rows));
  }
  context.Copy(mixed, y);
}

}  // namespace

void QueueAttention(const Call& call) {
  const fb::Attention& op = *call.dense().op_as_Attention();
  Context& context = call.context;
  const Masking masking = {.scale = op.scale(),
                           .fill = op.fill(),
                           .guard_nan = op.guard_nan(),
                           .bias = context.OnGpu(call[Step::kBias]),
                           .keep = context.OnGpu(call[Step::kKeep])};
  const DataType dtype = TypeOf(call.step.precision());
  const bool float_bias = !masking.bias || masking.bias.dtype == DataType::kFloat;
  if (dtype != DataType::kFloat && float_bias &&
      FusesAttention(call[Step::kK].dims[3], call[Step::kV].dims[3])) {
    AttendFused(context, masking, call, dtype);
  } else {
    AttendByProducts(context, masking, call, dtype);
  }
}

}  // namespace rt2::cuda
