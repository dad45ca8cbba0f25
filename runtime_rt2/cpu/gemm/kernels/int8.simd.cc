// Products of uint8 activations and int8 weights on CPUs without dot instructions. A few lines of a
// panel stay in registers while all rows pass by, and the accumulators live in the L1 cache. So
// each few lines can be multiplied in a way of their own, at the price of one branch.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "runtime_rt2/cpu/gemm/kernels/int8-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/kernels.h"
#include "runtime_rt2/encodings/int8_panels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// Weights come from memory.
constexpr int64_t kPrefetchBytes = 32 * kInt8LineBytes;

// Each way to multiply turns the bytes of a and b into its operands, adds their products to a
// partial sum, and says how that sum begins and ends. This one is exact for all weights.
struct ByHalves {
  static HWY_INLINE ByteHalves Left(Shorts a) { return ByteHalves::OfUnsigned(a); }
  static HWY_INLINE ByteHalves Right(Shorts b) { return ByteHalves::OfSigned(b); }
  static HWY_INLINE Ints Begin(const int32_t* sums) { return LoadInts(sums); }
  static HWY_INLINE void Add(Ints& partial, ByteHalves a, ByteHalves b) {
    partial += PairProducts(a.even, b.even) + PairProducts(a.odd, b.odd);
  }
  static HWY_INLINE Ints End(Ints partial, const int32_t* /*sums*/) { return partial; }
};

// The passes over the rows for one panel. The first reads the bias, and the others the
// accumulators.
struct Passes {
  ConstAnyRows a;
  const std::byte* panel;
  ConstAnyRows from;
  AnyRows c;
  int64_t rows;
};

Passes PassesAt(const GemmBlock& block, int64_t column) {
  return {block.a,
          block.b.At(0, column).data,
          {block.fused.At(0, column).bias, 0},
          block.c.At(0, column * kAccumulatorSize),
          block.rows};
}

// Adds the products with the lines of these numbers.
template <class Way, int kLines>
HWY_INLINE void AddLines(Passes& passes, const int64_t (&lines)[kLines]) {
  decltype(Way::Right(Shorts())) weights[kLines][kPanelVectors];
  RT2_UNROLL
  for (int i = 0; i < kLines; ++i) {
    const std::byte* line = passes.panel + lines[i] * kInt8LineBytes;
    __builtin_prefetch(line + kPrefetchBytes);
    RT2_UNROLL
    for (int v = 0; v < kPanelVectors; ++v)
      weights[i][v] = Way::Right(LoadAs<int16_t>(line + v * kByteLanes));
  }
  const std::byte* a = passes.a.data;
  ConstAnyRows from = passes.from;
  const std::byte* end = passes.c.row(passes.rows);
  for (AnyRows to = passes.c; to.data != end; to.data += to.stride) {
    const int32_t* sums = from.Row<int32_t>(0);
    decltype(Way::Begin(sums)) partial[kPanelVectors];
    RT2_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) partial[v] = Way::Begin(sums + v * kLanes);
    RT2_UNROLL
    for (int i = 0; i < kLines; ++i) {
      const auto left =
          Way::Left(hn::BitCast(kShorts, BroadcastAs<int32_t>(a + lines[i] * kInt8LineDepth)));
      RT2_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) Way::Add(partial[v], left, weights[i][v]);
    }
    RT2_UNROLL
    for (int v = 0; v < kPanelVectors; ++v)
      StoreInts(Way::End(partial[v], sums + v * kLanes), to.Row<int32_t>(0) + v * kLanes);
    a += passes.a.stride;
    from.data += from.stride;
  }
  passes.from = passes.c;
}

#if HWY_ARCH_X86
// Exact only over a group of lines that the overflow hints name.
struct InInt16 {
  static HWY_INLINE Shorts Left(Shorts a) { return a; }
  static HWY_INLINE Shorts Right(Shorts b) { return b; }
  static HWY_INLINE Shorts Begin(const int32_t* /*sums*/) { return hn::Zero(kShorts); }
  static HWY_INLINE void Add(Shorts& partial, Shorts a, Shorts b) {
    partial += BytePairProducts(a, b);
  }
  static HWY_INLINE Ints End(Shorts partial, const int32_t* sums) {
    return LoadInts(sums) + PairProducts(partial, hn::Set(kShorts, 1));
  }
};

// Adds the group whose first hint has the number `first`, and returns how many lines it has.
// Whatever the file says, no line past the `count` of the panel is read.
template <int kSize = kLargestHintGroup>
HWY_INLINE int AddGroup(Passes& passes, const OverflowHint* hints, int64_t first, int64_t count) {
  if constexpr (kSize > 0) {
    if (std::min<int64_t>(hints[first].group_size(), count - first) < kSize)
      return AddGroup<kSize - 1>(passes, hints, first, count);
  }
  constexpr int kLines = std::max(kSize, 1);
  const int64_t window = first & -kHintWindow;
  int64_t lines[kLines];
  RT2_UNROLL
  for (int i = 0; i < kLines; ++i) lines[i] = std::min(window + hints[first + i].line(), count - 1);
  AddLines<std::conditional_t<kSize == 0, ByHalves, InInt16>>(passes, lines);
  return kLines;
}
#endif

}  // namespace

void MultiplyInt8Widened(const GemmBlock& block) {
  const int64_t count = DivideUp(block.depth, kInt8LineDepth);
  for (int64_t column = 0; column < block.columns; column += kPanelWidth) {
    Passes passes = PassesAt(block, column);
    int64_t line = 0;
    for (; line + 2 <= count; line += 2) AddLines<ByHalves>(passes, {line, line + 1});
    if (line < count) AddLines<ByHalves>(passes, {line});
  }
}

#if HWY_ARCH_X86
void MultiplyInt8Hinted(const GemmBlock& block) {
  const int64_t count = DivideUp(block.depth, kInt8LineDepth);
  for (int64_t column = 0; column < block.columns; column += kPanelWidth) {
    Passes passes = PassesAt(block, column);
    const auto* hints = reinterpret_cast<const OverflowHint*>(block.b_trailer.At(0, column).data);
    for (int64_t first = 0; first < count;) first += AddGroup(passes, hints, first, count);
  }
}
#endif

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
