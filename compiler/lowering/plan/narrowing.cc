#include "compiler/lowering/plan/narrowing.h"

#include "compiler/lowering/plan/plan_builder.h"

namespace ge {
namespace {

using fb::DenseOp;

constexpr size_t kAttentionBias = 3;

// They are the step's first inputs.
size_t FactorCount(DenseOp op) {
  if (op == DenseOp::MatMul || op == DenseOp::Conv) return 2;
  if (op == DenseOp::DepthwiseConv) return 1;
  return op == DenseOp::Attention ? 3 : 0;
}

}  // namespace

fb::Precision PrecisionOf(const StepSpec& step, DenseOp dense) {
  // It would gain nothing, and it is how positions become the angles of a rotary embedding.
  const bool outer_product = dense == DenseOp::MatMul && step.inputs[0].dims.back().constant() == 1;
  return outer_product ? fb::Precision::Origin : step.precision;
}

void Narrowing::Note(const StepSpec& step, DenseOp dense) {
  const fb::Precision precision = PrecisionOf(step, dense);
  const bool exact = precision == fb::Precision::Origin || step.type == fb::Op::Custom;
  const auto note = [&](const View& view, bool wanted, bool wide) {
    if (!view.present()) return;
    Uses& uses = buffers_[view.buffer];
    uses.wide = uses.wide || wide || exact || view.dtype != DataType::kFloat;
    if (wanted) uses.wanted = precision;
  };
  const size_t factors = FactorCount(dense);
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    note(step.inputs[i], i < factors,
         dense == DenseOp::Softmax || (dense == DenseOp::Attention && i == kAttentionBias));
  }
  for (size_t i = 0; i < step.outputs.size(); ++i)
    note(step.outputs[i], i == 0 && factors > 0, false);
}

fb::Precision Narrowing::StorageOf(BufferId buffer) const {
  const auto found = buffers_.find(buffer);
  return found == buffers_.end() || found->second.wide ? fb::Precision::Origin
                                                       : found->second.wanted;
}

}  // namespace ge
