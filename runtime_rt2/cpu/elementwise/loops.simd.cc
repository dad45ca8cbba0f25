// The array ops that are plain loops over the functions of contracts/scalar_ops.h. The compiler
// vectorises those that it can.
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/contracts/scalar_ops.h"
#include "runtime_rt2/cpu/elementwise/array_ops.h"
#include "runtime_rt2/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

using Op = fb::ScalarOp;

// Blocks of a fixed size let the compiler vectorise the loop.
template <class Function, class... Operands>
struct Mapper {
  using Result = std::invoke_result_t<Function, Operands...>;

  template <size_t kBlock>
  static HWY_INLINE void MapBlock(Result* result, const Operands*... operands) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (size_t i = 0; i < kBlock; ++i) result[i] = Function{}(operands[i]...);
  }

  template <size_t... kIndex>
  static HWY_INLINE void MapAll(const ArrayRef* operands, Result* result, size_t count,
                                std::index_sequence<kIndex...> /*indices*/) {
    const ArrayRef sources[] = {operands[kIndex]...};
    size_t first = 0;
    if constexpr (((sizeof(Operands) == 1) && ...)) {
      constexpr size_t kLine = 64;  // A block of bytes fills no wide vector.
      const bool vary = ((sources[kIndex].mask == ArrayRef::kVarying) && ...);
      for (; vary && first + kLine <= count; first += kLine)
        MapBlock<kLine>(result + first, sources[kIndex].template at<Operands>(first)...);
    }
    for (; first < count; first += kArrayBlock)
      MapBlock<kArrayBlock>(result + first, sources[kIndex].template at<Operands>(first)...);
  }

  static void Map(const ArrayRef* operands, void* result, size_t count) {
    MapAll(operands, static_cast<Result*>(result), count, std::index_sequence_for<Operands...>());
  }
};

template <class... Operands, class Function>
ArrayOp Mapping(Function /*function*/) {
  return Mapper<Function, Operands...>::Map;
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

ArrayOp FindLoop(Op op, DataType held) {
  if (held == DataType::kDouble) return WithFloatOp<double>(op, AsArrayOp());
  if (held == DataType::kInt32) return WithIntegerOp<int32_t>(op, AsArrayOp());
  if (held == DataType::kInt64) return WithIntegerOp<int64_t>(op, AsArrayOp());
  if (held == DataType::kUint64) return WithIntegerOp<uint64_t>(op, AsArrayOp());
  return WithLibraryOp<float>(op, AsArrayOp(), AsArrayOp());
}

// These have the same bits with a sign and without. A bool may be any byte.
ArrayOp FindLoopOfBytes(Op op, DataType dtype) {
  using B = uint8_t;
  // clang-format off
  if (dtype == DataType::kBool) {
    switch (op) {
      case Op::And: return Mapping<B, B>([](B a, B b) -> B { return B{a != 0} & B{b != 0}; });
      case Op::Or: return Mapping<B, B>([](B a, B b) -> B { return (a | b) != 0; });
      case Op::Xor: return Mapping<B, B>([](B a, B b) -> B { return B{a != 0} ^ B{b != 0}; });
      case Op::Not: return Mapping<B>([](B a) -> B { return a == 0; });
      default: return nullptr;
    }
  }
  switch (op) {
    case Op::Add: return Mapping<B, B>([](B a, B b) -> B { return a + b; });
    case Op::Sub: return Mapping<B, B>([](B a, B b) -> B { return a - b; });
    case Op::And: return Mapping<B, B>([](B a, B b) -> B { return a & b; });
    case Op::Or: return Mapping<B, B>([](B a, B b) -> B { return a | b; });
    case Op::Xor: return Mapping<B, B>([](B a, B b) -> B { return a ^ b; });
    case Op::Not: return Mapping<B>([](B a) -> B { return ~a; });
    default: return nullptr;
  }
  // clang-format on
}

ArrayOp FindLoopOfConversion(DataType from, DataType to) {
  return VisitElementType(from, [to]<class From>(From) {
    return VisitElementType(to, []<class To>(To) { return Conversion<From, To>(); });
  });
}

}  // namespace

const LoopArrayOps kLoopArrayOps = {
    .find_op = FindLoop, .find_byte_op = FindLoopOfBytes, .find_conversion = FindLoopOfConversion};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
