#include "runtime_rt2/cpu/elementwise/array_ops.h"

#include <type_traits>
#include <utility>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/contracts/scalar_ops.h"

namespace rt2 {
namespace {

using Op = fb::ScalarOp;

// Blocks of a fixed size let the compiler vectorise the loop.
template <class Function, class... Operands>
struct Mapper {
  using Result = std::invoke_result_t<Function, Operands...>;

  static void MapBlock(Result* result, const Operands*... operands) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (size_t i = 0; i < kArrayBlock; ++i) result[i] = Function{}(operands[i]...);
  }

  template <size_t... kIndex>
  static void Map(const ArrayRef* operands, void* result, size_t count,
                  std::index_sequence<kIndex...>) {
    const ArrayRef sources[] = {operands[kIndex]...};
    for (size_t first = 0; first < count; first += kArrayBlock) {
      MapBlock(static_cast<Result*>(result) + first,
               sources[kIndex].template at<Operands>(first)...);
    }
  }
};

template <class... Operands, class Function>
ArrayOp Mapping(Function) {
  return [](const ArrayRef* operands, void* result, size_t count) {
    Mapper<Function, Operands...>::Map(operands, result, count,
                                       std::index_sequence_for<Operands...>());
  };
}

struct AsArrayOp {
  ArrayOp operator()() const { return nullptr; }
  template <class... Operands, class Function>
  ArrayOp operator()(Taking<Operands...>, Function function) const {
    return Mapping<Operands...>(function);
  }
};

template <class From, class To>
ArrayOp Conversion() {
  constexpr bool kFromHeld = std::is_same_v<From, ValueType<From>>;
  constexpr bool kToHeld = std::is_same_v<To, ValueType<To>>;
  if constexpr ((kFromHeld && (kToHeld || std::is_same_v<To, Boolean>)) ||
                std::is_same_v<From, ValueType<To>> || std::is_same_v<To, ValueType<From>>) {
    return Mapping<From>([](From x) { return ConvertElement<To>(ValueOf(x)); });
  } else {
    return nullptr;
  }
}

}  // namespace

DataType HeldAs(DataType dtype) {
  if (dtype == DataType::kUint32) return DataType::kInt64;
  if (SizeOf(dtype) >= 4) return dtype;
  return IsFloat(dtype) ? DataType::kFloat : DataType::kInt32;
}

ArrayOp FindArrayOp(Op op, DataType held) {
  if (held == DataType::kDouble) return WithFloatOp<double>(op, AsArrayOp());
  if (held == DataType::kInt32) return WithIntegerOp<int32_t>(op, AsArrayOp());
  if (held == DataType::kInt64) return WithIntegerOp<int64_t>(op, AsArrayOp());
  if (held == DataType::kUint64) return WithIntegerOp<uint64_t>(op, AsArrayOp());
  const ArrayOp vector_op = RT2_DISPATCH(kVectorArrayOps).find_float_op(op);
  return vector_op != nullptr ? vector_op : WithLibraryOp<float>(op, AsArrayOp(), AsArrayOp());
}

ArrayOp FindConversion(DataType from, DataType to) {
  if (const ArrayOp vector_op = RT2_DISPATCH(kVectorArrayOps).find_conversion(from, to)) {
    return vector_op;
  }
  return VisitElementType(from, [to]<class From>(From) {
    return VisitElementType(to, []<class To>(To) { return Conversion<From, To>(); });
  });
}

}  // namespace rt2
