#include "runtime_rt2/cpu/dense/dense.h"

#include "runtime_rt2/cpu/dense/dense_kernels.h"
#include "runtime_rt2/cpu/dense/step_epilogue.h"
#include "runtime_rt2/format/dense_generated.h"

namespace rt2 {

std::unique_ptr<Kernel> MakeDenseKernel(const fb::Dense& step) {
  if (const auto* op = step.op_as_MatMul())
    return MakeMatMul(ReadEpilogue(op->epilogue()), op->transposed());
  if (const auto* op = step.op_as_Lookup()) return MakeLookup(op->columns());
  if (step.op_as_PackPanels() != nullptr) return MakePackPanels();
  if (const auto* op = step.op_as_Conv())
    return MakeConv(ReadWindow(op->window()), ReadEpilogue(op->epilogue()), op->direct());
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
    return MakeMatMul(ReadEpilogue(*op->requantization()));
  if (const auto* op = step.op_as_QuantizedConv()) {
    const Window window = ReadWindow(op->window());
    const Epilogue epilogue = ReadEpilogue(*op->requantization());
    return op->depthwise() ? MakeQuantizedDepthwiseConv(window, epilogue)
                           : MakeConv(window, epilogue, /*direct=*/false);
  }
  if (step.op_as_DynamicQuantize() != nullptr) return MakeDynamicQuantize();
  RejectPlan("a known dense step");
}

}  // namespace rt2
