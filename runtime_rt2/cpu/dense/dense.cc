#include "runtime_rt2/cpu/dense/dense.h"

#include "runtime_rt2/cpu/dense/dense_kernels.h"
#include "runtime_rt2/cpu/dense/quantized/quantized_kernels.h"
#include "runtime_rt2/format/dense_generated.h"

namespace rt2 {
namespace {

EpilogueOptions Read(const fb::Epilogue* epilogue) {
  if (epilogue == nullptr) return {};
  return {ReadActivation(epilogue->activation()), epilogue->gate()};
}

Rounding Read(const fb::Rounding* rounding) {
  if (rounding == nullptr) return {};
  return {rounding->zero(), rounding->least(), rounding->most()};
}

RequantizationOptions Read(const fb::Requantization* table) {
  RequantizationOptions options = {Read(table->epilogue()), Read(table->rounding())};
  if (const fb::Residual* residual = table->residual()) {
    options.residual = {residual->own_scale(), residual->scale(), residual->zero(),
                        Read(&residual->rounding())};
  }
  return options;
}

}  // namespace

std::unique_ptr<Kernel> MakeDenseKernel(const fb::Dense& step) {
  if (const auto* op = step.op_as_MatMul()) return MakeMatMul(Read(op->epilogue()));
  if (step.op_as_PackPanels() != nullptr) return MakePackPanels();
  if (const auto* op = step.op_as_Conv())
    return MakeConv(ReadWindow(op->window()), Read(op->epilogue()), op->direct());
  if (const auto* op = step.op_as_DepthwiseConv()) {
    return MakeDepthwiseConv(ReadWindow(op->window()), ReadActivation(op->activation()),
                             ReadActivation(op->expansion_activation()));
  }
  if (const auto* op = step.op_as_Pool()) return MakePool(ReadWindow(op->window()), op->average());
  if (step.op_as_Softmax() != nullptr) return MakeSoftmax();
  if (const auto* op = step.op_as_Normalize()) return MakeNormalize(op->epsilon(), op->center());
  if (const auto* op = step.op_as_Attention()) {
    return MakeAttention(op->scale(), op->fill(), op->guard_nan());
  }
  if (step.op_as_Rotary() != nullptr) return MakeRotary();
  if (step.op_as_PlainMatMul() != nullptr) return MakePlainMatMul();
  if (const auto* op = step.op_as_PlainConv()) return MakePlainConv(ReadWindow(op->window()));
  if (const auto* op = step.op_as_QuantizedMatMul())
    return MakeQuantizedMatMul(Read(op->requantization()));
  if (const auto* op = step.op_as_QuantizedConv()) {
    return MakeQuantizedConv(ReadWindow(op->window()), op->depthwise(), Read(op->requantization()));
  }
  if (step.op_as_DynamicQuantize() != nullptr) return MakeDynamicQuantize();
  RejectPlan("a known dense step");
}

}  // namespace rt2
