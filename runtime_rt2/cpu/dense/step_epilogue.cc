#include "runtime_rt2/cpu/dense/step_epilogue.h"

#include "runtime_rt2/contracts/bytes.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/encodings/int16_blocks.h"

namespace rt2 {
namespace {

using Step = contract::QuantizedProduct;  // Any other product has the first of its operands.

}  // namespace

Epilogue ReadEpilogue(const fb::Epilogue* table) {
  if (table == nullptr) return {};
  return {.activation = ReadActivation(table->activation()), .gate = table->gate()};
}

Epilogue ReadEpilogue(const fb::Requantization& table) {
  Epilogue epilogue = ReadEpilogue(table.epilogue());
  epilogue.dequantization.emplace();
  Requantization& to = epilogue.requantization;
  to.rounding = ReadRounding(table.rounding());
  to.divisor = table.divisor();
  if (table.table() != nullptr) to.table = ByteTable::Of(table.table()->data());
  if (table.residual() != nullptr)
    to.residual = ReadResidual(*table.residual(), to.table ? table.table_zero() : to.rounding.zero);
  return epilogue;
}

void PrepareEpilogue(const StepShapes& shapes, Epilogue& epilogue) {
  const RowLayout y = RowLayoutOf(shapes[Step::kY]);
  epilogue.dtype = shapes[Step::kY].dtype;
  const auto size = static_cast<int64_t>(SizeOf(epilogue.dtype));
  epilogue.rounded = shapes[Step::kY].rounded;
  epilogue.y.stride = epilogue.rounded ? RoundedBytes(y.columns) : y.stride * size;
  epilogue.addend.stride =
      RowLayoutOf(shapes[Step::kAddend]).stride * (epilogue.divides() ? kAccumulatorSize : size);
  epilogue.after.stride = RowLayoutOf(shapes[Step::kAfter]).stride;
  if (epilogue.dequantization) epilogue.dequantization->column_sums.stride = y.columns;
}

void BindEpilogue(const StepData& data, Epilogue& epilogue) {
  epilogue.y.data = data.output<std::byte>(Step::kY);
  epilogue.bias = data.input<float>(Step::kBias);
  epilogue.addend.data = data.input<std::byte>(Step::kAddend);
  epilogue.after.data = data.input<float>(Step::kAfter);
  if (!epilogue.dequantization) return;
  Dequantization& dequantization = *epilogue.dequantization;
  const auto* x_scale = data.input<float>(Step::kXScale);
  dequantization.x_zero = *data.input<uint8_t>(Step::kXZero);
  dequantization.x_scale = x_scale == nullptr ? 1 : *x_scale;
  dequantization.column_sums.data = data.input<int32_t>(Step::kColumnSums);
  dequantization.w_zero = data.input<int8_t>(Step::kWZero);
  dequantization.scales = data.input<float>(Step::kScales);
}

}  // namespace rt2
