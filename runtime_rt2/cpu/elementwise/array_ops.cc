#include "runtime_rt2/cpu/elementwise/array_ops.h"

namespace rt2 {

DataType HeldAs(DataType dtype) {
  if (dtype == DataType::kUint32) return DataType::kInt64;
  if (SizeOf(dtype) >= 4) return dtype;
  return IsFloat(dtype) ? DataType::kFloat : DataType::kInt32;
}

ArrayOp FindArrayOp(fb::ScalarOp op, DataType held) {
  const ArrayOp vector_op =
      held == DataType::kFloat ? RT2_DISPATCH(kVectorArrayOps).find_float_op(op) : nullptr;
  return vector_op != nullptr ? vector_op : RT2_DISPATCH(kLoopArrayOps).find_op(op, held);
}

ArrayOp FindByteOp(fb::ScalarOp op, DataType dtype) {
  return SizeOf(dtype) == 1 ? RT2_DISPATCH(kLoopArrayOps).find_byte_op(op, dtype) : nullptr;
}

ArrayOp FindConversion(DataType from, DataType to) {
  const ArrayOp vector_op = RT2_DISPATCH(kVectorArrayOps).find_conversion(from, to);
  return vector_op != nullptr ? vector_op : RT2_DISPATCH(kLoopArrayOps).find_conversion(from, to);
}

}  // namespace rt2
