#include "runtime_rt2/cpu/elementwise/array_ops.h"

#include <cmath>
#include <type_traits>

#include "runtime_rt2/contracts/scalar_ops.h"
#include "runtime_rt2/cpu/elementwise/angles-inl.h"
#include "runtime_rt2/format/elementwise_generated.h"
#include "runtime_rt2/simd/math-inl.h"
#include "runtime_rt2/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

using Op = fb::ScalarOp;
using D = hn::CappedTag<float, kArrayBlock>;
using Integers = hn::RebindToSigned<D>;
using V = hn::Vec<D>;
constexpr size_t kLanes = hn::MaxLanes(D());

// Calls body(block, offset) for each vector. Unrolling a block shares its masked addresses.
template <class Body>
HWY_INLINE void ForEachVector(size_t count, const Body& body) {
  for (size_t block = 0; block < count; block += kArrayBlock) {
    HWY_UNROLL(2)
    for (size_t offset = 0; offset < kArrayBlock; offset += kLanes) body(block, offset);
  }
}

template <V (*kFunction)(D, V)>
void Unary(const ArrayRef* operands, void* result, size_t count) {
  const ArrayRef a = operands[0];
  ForEachVector(count, [=](size_t block, size_t offset) HWY_ATTR {
    hn::StoreU(kFunction(D(), hn::LoadU(D(), a.at<float>(block) + offset)), D(),
               static_cast<float*>(result) + block + offset);
  });
}

template <V (*kFunction)(V, V)>
void Binary(const ArrayRef* operands, void* result, size_t count) {
  const ArrayRef a = operands[0], b = operands[1];
  ForEachVector(count, [=](size_t block, size_t offset) HWY_ATTR {
    const V value = kFunction(hn::LoadU(D(), a.at<float>(block) + offset),
                              hn::LoadU(D(), b.at<float>(block) + offset));
    hn::StoreU(value, D(), static_cast<float*>(result) + block + offset);
  });
}

void Select(const ArrayRef* operands, void* result, size_t count) {
  const ArrayRef a = operands[0], b = operands[1], c = operands[2];
  ForEachVector(count, [=](size_t block, size_t offset) HWY_ATTR {
    const auto condition = hn::LoadU(Integers(), a.at<int32_t>(block) + offset);
    const V value = hn::IfThenElse(hn::RebindMask(D(), hn::Eq(condition, hn::Zero(Integers()))),
                                   hn::LoadU(D(), c.at<float>(block) + offset),
                                   hn::LoadU(D(), b.at<float>(block) + offset));
    hn::StoreU(value, D(), static_cast<float*>(result) + block + offset);
  });
}

template <class To, hn::Vec<hn::Rebind<To, D>> (*kFunction)(V, V, V)>
void Ternary(const ArrayRef* operands, void* result, size_t count) {
  const ArrayRef a = operands[0], b = operands[1], c = operands[2];
  ForEachVector(count, [=](size_t block, size_t offset) HWY_ATTR {
    const auto value = kFunction(hn::LoadU(D(), a.at<float>(block) + offset),
                                 hn::LoadU(D(), b.at<float>(block) + offset),
                                 hn::LoadU(D(), c.at<float>(block) + offset));
    hn::StoreU(value, hn::Rebind<To, D>(), static_cast<To*>(result) + block + offset);
  });
}

// The int32 values 0 and 1, in the clothes of a float vector.
HWY_INLINE V Truth(hn::Mask<D> mask) {
  return hn::IfThenElseZero(mask, hn::BitCast(D(), hn::Set(Integers(), 1)));
}

HWY_INLINE V Add(V a, V b) { return hn::Add(a, b); }
HWY_INLINE V Sub(V a, V b) { return hn::Sub(a, b); }
HWY_INLINE V Mul(V a, V b) { return hn::Mul(a, b); }
HWY_INLINE V Div(V a, V b) { return hn::Div(a, b); }
HWY_INLINE V ProductPlus(V a, V b, V c) { return hn::Add(hn::Mul(a, b), c); }
HWY_INLINE V Clamp(V x, V least, V most) { return Minimum(Maximum(x, least), most); }
HWY_INLINE V RoundedQuotient(V a, V b) { return hn::Round(hn::Div(a, b)); }
HWY_INLINE V RoundedQuotientPlus(V a, V b, V c) {
  return hn::Round(hn::Add(RoundedQuotient(a, b), c));
}
HWY_INLINE V Equal(V a, V b) { return Truth(hn::Eq(a, b)); }
HWY_INLINE V NotEqual(V a, V b) { return Truth(hn::Not(hn::Eq(a, b))); }
HWY_INLINE V Less(V a, V b) { return Truth(hn::Lt(a, b)); }
HWY_INLINE V LessOrEqual(V a, V b) { return Truth(hn::Le(a, b)); }
HWY_INLINE V Neg(D, V x) { return hn::Neg(x); }
HWY_INLINE V Abs(D, V x) { return hn::Abs(x); }
HWY_INLINE V Floor(D, V x) { return hn::Floor(x); }
HWY_INLINE V Ceil(D, V x) { return hn::Ceil(x); }
HWY_INLINE V Round(D, V x) { return hn::Round(x); }
HWY_INLINE V Sqrt(D, V x) { return hn::Sqrt(x); }
HWY_INLINE V Square(D, V x) { return hn::Mul(x, x); }
HWY_INLINE V Cube(D, V x) { return hn::Mul(hn::Mul(x, x), x); }
HWY_INLINE V Relu(D d, V x) { return AtLeast(x, hn::Zero(d)); }
HWY_INLINE V UsualSilu(D d, V x) { return Silu(d, x, hn::Set(d, 1.0F)); }
// The same as Exp. Far from the ends of its range, the power of two needs no halves.
HWY_INLINE V QuickExp(D d, V x) {
  if (HWY_UNLIKELY(!hn::AllTrue(d, hn::Lt(hn::Abs(x), hn::Set(d, 80.0F))))) return Exp(d, x);
  V biased;
  const V rest = math::ReducedExpm1(d, x, biased);
  const V power = math::PowerOfTwo(d, biased);
  return hn::MulAdd(rest, power, power);
}
HWY_INLINE V UsualGeluTanh(D d, V x) {
  return GeluTanh(d, x, hn::Set(d, float{kGeluTanhLinear}), hn::Set(d, float{kGeluTanhCubic}));
}
HWY_INLINE V Sign(D d, V x) {
  return hn::IfThenElse(hn::Gt(hn::Abs(x), hn::Zero(d)), hn::CopySignToAbs(hn::Set(d, 1.0F), x), x);
}

// Whether an exponent counts as uniform depends on where the chunks are cut, so this has to round
// as Square and Cube do.
float Power(float x, float exponent) {
  if (exponent == 2) return x * x;
  return exponent == 3 ? x * x * x : std::pow(x, exponent);
}

void Pow(const ArrayRef* operands, void* result, size_t count) {
  const ArrayRef base = operands[0], exponent = operands[1];
  if (exponent.mask == ArrayRef::kUniform) {
    const float power = *exponent.at<float>(0);
    if (power == 2) return Unary<Square>(operands, result, count);
    if (power == 3) return Unary<Cube>(operands, result, count);
    for (size_t i = 0; i < count; ++i)
      static_cast<float*>(result)[i] = std::pow(*base.at<float>(i), power);
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    static_cast<float*>(result)[i] = Power(*base.at<float>(i), *exponent.at<float>(i));
  }
}

// In float64 a moderate quotient truncates to the right integer, and the rest is exact.
void Fmod(const ArrayRef* operands, void* result, size_t count) {
  const ArrayRef x = operands[0], y = operands[1];
  const hn::CappedTag<double, kArrayBlock> doubles;
  const hn::Rebind<float, decltype(doubles)> floats;
  auto* remainders = static_cast<float*>(result);
  for (size_t i = 0; i < count; i += hn::Lanes(doubles)) {
    const auto a = hn::PromoteTo(doubles, hn::LoadU(floats, x.at<float>(i)));
    const auto b = hn::PromoteTo(doubles, hn::LoadU(floats, y.at<float>(i)));
    const auto quotient = hn::Trunc(hn::Div(a, b));
    const auto rest = hn::Sub(a, hn::Mul(quotient, b));
    const auto moderate = hn::Lt(hn::Abs(quotient), hn::Set(doubles, 0x1p26));
    if (hn::AllTrue(doubles, hn::And(moderate, hn::Eq(rest, rest)))) {
      hn::StoreU(hn::DemoteTo(floats, hn::CopySign(rest, a)), floats, remainders + i);
      continue;
    }
    for (size_t lane = i; lane < i + hn::Lanes(doubles); ++lane)
      remainders[lane] = std::fmod(*x.at<float>(lane), *y.at<float>(lane));
  }
}

ArrayOp FindFloatOp(Op op) {
  // clang-format off
  switch (op) {
    case Op::Select: return Select;
    case Op::Add: return Binary<Add>;
    case Op::Sub: return Binary<Sub>;
    case Op::Mul: return Binary<Mul>;
    case Op::Div: return Binary<Div>;
    case Op::Fmod: return Fmod;
    case Op::Pow: return Pow;
    case Op::Min: return Binary<Minimum<V>>;
    case Op::Max: return Binary<Maximum<V>>;
    case Op::Equal: return Binary<Equal>;
    case Op::NotEqual: return Binary<NotEqual>;
    case Op::Less: return Binary<Less>;
    case Op::LessOrEqual: return Binary<LessOrEqual>;
    case Op::Neg: return Unary<Neg>;
    case Op::Abs: return Unary<Abs>;
    case Op::Sign: return Unary<Sign>;
    case Op::Relu: return Unary<Relu>;
    case Op::Floor: return Unary<Floor>;
    case Op::Ceil: return Unary<Ceil>;
    case Op::Round: return Unary<Round>;
    case Op::Sqrt: return Unary<Sqrt>;
    case Op::Exp: return Unary<QuickExp>;
    case Op::Expm1: return Unary<Expm1<D, V>>;
    case Op::Log: return Unary<Log<D, V>>;
    case Op::Log1p: return Unary<Log1p<D, V>>;
    case Op::Erf: return Unary<Erf<D, V>>;
    case Op::Sigmoid: return Unary<Sigmoid<D, V>>;
    case Op::Tanh: return Unary<Tanh<D, V>>;
    case Op::Sin: return Unary<Sin<D, V>>;
    case Op::Cos: return Unary<Cos<D, V>>;
    case Op::Asin: return Unary<Asin<D, V>>;
    case Op::Acos: return Unary<Acos<D, V>>;
    case Op::Atan: return Unary<Atan<D, V>>;
    case Op::Gelu: return Unary<Gelu<D, V>>;
    case Op::GeluTanh: return Unary<UsualGeluTanh>;
    case Op::Softplus: return Unary<Softplus<D, V>>;
    default: return nullptr;
  }
  // clang-format on
}

template <class From, class To,
          hn::Vec<hn::Rebind<To, D>> (*kFunction)(hn::Vec<hn::Rebind<From, D>>)>
void Convert(const ArrayRef* operands, void* result, size_t count) {
  const ArrayRef a = operands[0];
  ForEachVector(count, [=](size_t block, size_t offset) HWY_ATTR {
    hn::StoreU(kFunction(hn::LoadU(hn::Rebind<From, D>(), a.at<From>(block) + offset)),
               hn::Rebind<To, D>(), static_cast<To*>(result) + block + offset);
  });
}

HWY_INLINE V FloatOfInteger(hn::Vec<Integers> x) { return hn::ConvertTo(D(), x); }

HWY_INLINE hn::Vec<Integers> IntegerOfFloat(V x) {
  return hn::ConvertTo(Integers(), hn::IfThenElseZero(hn::Eq(x, x), x));
}

template <class From>
void Int64Of(const ArrayRef* operands, void* result, size_t count) {
  const ArrayRef a = operands[0];
  const hn::CappedTag<double, kArrayBlock> doubles;
  const hn::RebindToSigned<decltype(doubles)> integers;
  for (size_t i = 0; i < count; i += hn::Lanes(doubles)) {
    const auto given = hn::LoadU(hn::Rebind<From, decltype(doubles)>(), a.at<From>(i));
    hn::Vec<decltype(doubles)> x;
    if constexpr (std::is_same_v<From, double>) {
      x = given;
    } else {
      x = hn::PromoteTo(doubles, given);
    }
    hn::StoreU(hn::ConvertTo(integers, hn::IfThenElseZero(hn::Eq(x, x), x)), integers,
               static_cast<int64_t*>(result) + i);
  }
}

using Bytes = hn::Rebind<uint8_t, D>;

template <class T>
HWY_INLINE hn::Vec<Integers> Widened(hn::Vec<hn::Rebind<T, D>> x) {
  return hn::PromoteTo(Integers(), x);
}

HWY_INLINE hn::Vec<Bytes> LowByte(hn::Vec<Integers> x) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_maskz_cvtepi32_epi8(UINT16_MAX, x.raw)};  // Highway takes several shuffles.
#else
  return hn::TruncateTo(Bytes(), hn::BitCast(hn::RebindToUnsigned<D>(), x));
#endif
}

HWY_INLINE hn::Vec<Bytes> ClampedByte(V x, V least, V most) {
  return LowByte(IntegerOfFloat(Clamp(x, least, most)));
}

// The same for bounds that are small numbers, which leave nothing to saturate.
HWY_INLINE hn::Vec<Bytes> NarrowlyClampedByte(V x, V least, V most) {
  const V whole = hn::Trunc(AtMost(AtLeast(x, least), most));
  const V biased = hn::IfThenElseZero(hn::Eq(x, x), hn::Add(whole, hn::Set(D(), math::kRounder)));
  return LowByte(hn::BitCast(Integers(), biased));
}

void ClampedBytes(const ArrayRef* operands, void* result, size_t count) {
  const auto is_small = [](ArrayRef bound) {
    return bound.mask == ArrayRef::kUniform && std::abs(*bound.at<float>(0)) <= UINT8_MAX;
  };
  if (is_small(operands[1]) && is_small(operands[2]))
    return Ternary<uint8_t, NarrowlyClampedByte>(operands, result, count);
  Ternary<uint8_t, ClampedByte>(operands, result, count);
}

HWY_INLINE hn::Vec<Integers> IntegerOfBool(hn::Vec<Bytes> x) {
  return hn::Min(hn::PromoteTo(Integers(), x), hn::Set(Integers(), 1));
}

HWY_INLINE hn::Vec<Bytes> BoolOfInteger(hn::Vec<Integers> x) {
  return hn::DemoteTo(Bytes(),
                      hn::IfThenZeroElse(hn::Eq(x, hn::Zero(Integers())), hn::Set(Integers(), 1)));
}

// Highway's float16 conversions are exact only where the CPU does them.
#if HWY_TARGET != HWY_SSE4
using Halves = hn::Rebind<hwy::float16_t, D>;
HWY_INLINE V FloatOfHalf(hn::Vec<Halves> x) { return hn::PromoteTo(D(), x); }
HWY_INLINE hn::Vec<Halves> HalfOfFloat(V x) { return hn::DemoteTo(Halves(), x); }
#endif

ArrayOp FindVectorConversion(DataType from, DataType to) {
  using enum DataType;
  if (from == kInt32 && to == kFloat) return Convert<int32_t, float, FloatOfInteger>;
  if (from == kFloat && to == kInt32) return Convert<float, int32_t, IntegerOfFloat>;
  if (from == kFloat && to == kInt64) return Int64Of<float>;
  if (from == kDouble && to == kInt64) return Int64Of<double>;
  if (from == kUint8 && to == kInt32) return Convert<uint8_t, int32_t, Widened<uint8_t>>;
  if (from == kInt8 && to == kInt32) return Convert<int8_t, int32_t, Widened<int8_t>>;
  if (from == kInt32 && (to == kUint8 || to == kInt8)) return Convert<int32_t, uint8_t, LowByte>;
  if (from == kBool && to == kInt32) return Convert<uint8_t, int32_t, IntegerOfBool>;
  if (from == kInt32 && to == kBool) return Convert<int32_t, uint8_t, BoolOfInteger>;
#if HWY_TARGET != HWY_SSE4
  if (from == kFloat16 && to == kFloat) return Convert<hwy::float16_t, float, FloatOfHalf>;
  if (from == kFloat && to == kFloat16) return Convert<float, hwy::float16_t, HalfOfFloat>;
#endif
  return nullptr;
}

}  // namespace

const VectorArrayOps kVectorArrayOps = {
    .find_float_op = FindFloatOp,
    .find_conversion = FindVectorConversion,
    .product_plus = Ternary<float, ProductPlus>,
    .silu = Unary<UsualSilu>,
    .clamped = Ternary<float, Clamp>,
    .rounded_quotient = Binary<RoundedQuotient>,
    .rounded_quotient_plus = Ternary<float, RoundedQuotientPlus>,
    .clamped_byte = ClampedBytes};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
