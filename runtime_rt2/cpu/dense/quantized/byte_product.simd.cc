// Products of bytes. A few quads of weights stay in registers while all rows pass by, and the sums
// live in the L1 cache. So each few quads can be multiplied in a way of their own, at the price of
// one branch.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "runtime_rt2/cpu/dense/quantized/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// Weights come from memory, at a line for each quad.
constexpr int64_t kPrefetchBytes = kHintWindow * kInt8LineBytes;

// Each way to multiply turns the bytes of x and w into its operands, adds their products to a
// partial sum, and says how that sum begins and ends.
struct SumsInInt32 {
  static HWY_INLINE Ints Begin(const int32_t* sums) { return LoadInts(sums); }
  static HWY_INLINE Ints End(Ints partial, const int32_t* /*sums*/) { return partial; }
};

// Exact for all weights, on every CPU.
struct ByHalves : SumsInInt32 {
  static HWY_INLINE QuadHalves Left(Shorts x) { return QuadHalves::OfUnsigned(x); }
  static HWY_INLINE QuadHalves Right(Shorts w) { return QuadHalves::OfSigned(w); }
  static HWY_INLINE void Add(Ints& partial, QuadHalves x, QuadHalves w) {
    partial += PairProducts(x.even, w.even) + PairProducts(x.odd, w.odd);
  }
};

// In assembly, so that the compiler uses these instructions nowhere else.
struct ByDots : SumsInInt32 {
  // AArch64 wants both operands signed.
  static constexpr int32_t kShift = HWY_ARCH_X86 ? 0 : 128;

  static HWY_INLINE Shorts Left(Shorts x) {
    return x ^ hn::BitCast(kShorts, hn::Set(kBytes, kShift));
  }
  static HWY_INLINE Shorts Right(Shorts w) { return w; }
  static HWY_INLINE void Add(Ints& partial, Shorts x, Shorts w) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(partial.raw) : "v"(x.raw), "v"(w.raw));
#elif HWY_ARCH_X86
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(partial.raw) : "x"(x.raw), "x"(w.raw));
#else
    asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(partial.raw)
        : "w"(x.raw), "w"(w.raw));
#endif
  }
};

// One pass over the rows. The first reads the same sums for each row.
struct Pass {
  ConstByteRows x;
  const int8_t* quads;
  int64_t quads_stride;  // From one panel to the next.
  RowsOf<const int32_t> from;
  int64_t from_panel_stride;
  SumStrip sums;
};

Pass FirstPass(const ByteProduct& product, int64_t column) {
  const int64_t stride = Int8LineCount(product.depth) * kInt8LineBytes;
  SumStrip sums = product.sums;
  sums.data = sums.At(0, column);
  return {product.x,   product.quads + column / kPanelWidth * stride,
          stride,      {product.start + column, 0},
          kPanelWidth, sums};
}

// Where vector `v` lies among panels that are `stride` apart.
template <class T>
HWY_INLINE T* VectorAt(T* panels, int64_t stride, int v) {
  return panels + v / kVectorsInPanel * stride + v % kVectorsInPanel * (kByteLanes / sizeof(T));
}

HWY_INLINE Shorts SplatQuad(const uint8_t* x) {
  int32_t quad = 0;
  std::memcpy(&quad, x, sizeof(quad));
  return hn::BitCast(kShorts, hn::Set(kInts, quad));
}

// Adds the products with the quads of these numbers.
template <class Way, int kQuads, int kPanels = 1>
HWY_INLINE void AddQuads(Pass& pass, const int64_t (&quads)[kQuads]) {
  constexpr int kVectors = kPanels * kVectorsInPanel;
  decltype(Way::Right(Shorts())) weights[kQuads][kVectors];
  RT2_UNROLL
  for (int q = 0; q < kQuads; ++q) {
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int8_t* at = VectorAt(pass.quads + quads[q] * kInt8LineBytes, pass.quads_stride, v);
      if (v % kVectorsInPanel == 0) __builtin_prefetch(at + kPrefetchBytes);
      weights[q][v] = Way::Right(LoadQuads(at));
    }
  }
  const uint8_t* x = pass.x.data;
  const int32_t* from = pass.from.data;
  const int32_t* end = pass.sums.data + pass.sums.rows * kPanelWidth;
  for (int32_t* to = pass.sums.data; to != end; to += kPanelWidth) {
    decltype(Way::Begin(from)) partial[kVectors];
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v)
      partial[v] = Way::Begin(VectorAt(from, pass.from_panel_stride, v));
    RT2_UNROLL
    for (int q = 0; q < kQuads; ++q) {
      const auto left = Way::Left(SplatQuad(x + quads[q] * kInt8LineDepth));
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) Way::Add(partial[v], left, weights[q][v]);
    }
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      StoreInts(Way::End(partial[v], VectorAt(from, pass.from_panel_stride, v)),
                VectorAt(to, pass.sums.panel_stride, v));
    }
    x += pass.x.stride;
    from += pass.from.stride;
  }
  pass.from = {pass.sums.data, kPanelWidth};
  pass.from_panel_stride = pass.sums.panel_stride;
}

// All quads in the same way, for the columns from `column` on that fill kPanels.
template <class Way, int kQuads, int kPanels>
int64_t MultiplyEvenly(const ByteProduct& product, int64_t column) {
  static_assert(kInt8LineMultiple % kQuads == 0);
  constexpr int64_t kColumns = kPanels * kPanelWidth;
  for (; column + kColumns - kPanelWidth < product.sums.columns; column += kColumns) {
    Pass pass = FirstPass(product, column);
    for (int64_t first = 0; first * kInt8LineDepth < product.depth; first += kQuads) {
      int64_t quads[kQuads];
      RT2_UNROLL
      for (int q = 0; q < kQuads; ++q) quads[q] = first + q;
      AddQuads<Way, kQuads, kPanels>(pass, quads);
    }
  }
  return column;
}

void MultiplyWithDots(const ByteProduct& product) {
  // The weights take half of the registers.
  constexpr int kPanels = kLanes == kPanelWidth ? kStripPanels : 1;
  const int64_t column = MultiplyEvenly<ByDots, kInt8LineMultiple, kPanels>(product, 0);
  if constexpr (kPanels > 1) MultiplyEvenly<ByDots, kInt8LineMultiple, 1>(product, column);
}

#if HWY_ARCH_X86
// Exact only over a run: see encodings/int8_panels.h.
struct InInt16 {
  static HWY_INLINE Shorts Left(Shorts x) { return x; }
  static HWY_INLINE Shorts Right(Shorts w) { return w; }
  static HWY_INLINE Shorts Begin(const int32_t* /*sums*/) { return hn::Zero(kShorts); }
  static HWY_INLINE void Add(Shorts& partial, Shorts x, Shorts w) {
#if HWY_TARGET == HWY_AVX3
    partial += Shorts{_mm512_maddubs_epi16(x.raw, w.raw)};
#elif HWY_TARGET == HWY_AVX2
    partial += Shorts{_mm256_maddubs_epi16(x.raw, w.raw)};
#else
    partial += Shorts{_mm_maddubs_epi16(x.raw, w.raw)};
#endif
  }
  static HWY_INLINE Ints End(Shorts partial, const int32_t* sums) {
    return LoadInts(sums) + PairProducts(partial, hn::Set(kShorts, 1));
  }
};

// Adds the run whose first member has the number `first`, and returns how many it has. Whatever
// the file says, no quad past the `count` of the panel is read.
template <int kLength = kLargestHintGroup>
HWY_INLINE int AddRun(Pass& pass, const OverflowHint* runs, int64_t first, int64_t count) {
  if constexpr (kLength > 0) {
    if (std::min<int64_t>(runs[first].group_size(), count - first) < kLength)
      return AddRun<kLength - 1>(pass, runs, first, count);
  }
  constexpr int kQuads = std::max(kLength, 1);
  const int64_t window = first & -kHintWindow;
  int64_t quads[kQuads];
  RT2_UNROLL
  for (int q = 0; q < kQuads; ++q) quads[q] = std::min(window + runs[first + q].line(), count - 1);
  AddQuads<std::conditional_t<kLength == 0, ByHalves, InInt16>>(pass, quads);
  return kQuads;
}

void MultiplyByRuns(const ByteProduct& product) {
  const int64_t count = DivideUp(product.depth, kInt8LineDepth);
  const OverflowHint* runs = product.runs;
  for (int64_t column = 0; column < product.sums.columns; column += kPanelWidth) {
    Pass pass = FirstPass(product, column);
    for (int64_t first = 0; first < count;) first += AddRun(pass, runs, first, count);
    runs += Int8LineCount(product.depth);
  }
}
#endif

void Multiply(const ByteProduct& product) {
#if HWY_ARCH_X86
  // Fewer rows gain less from a run than its mispredicted branch costs.
  constexpr int64_t kFewestRows = 4;
  if (product.sums.rows >= kFewestRows) return MultiplyByRuns(product);
#endif
  MultiplyEvenly<ByHalves, 2, 1>(product, 0);
}

template <int kRows>
HWY_INLINE void DepthwiseTile(const DepthwiseProduct& product, int64_t row, int64_t column) {
  Ints sums[kRows];
  RT2_UNROLL
  for (Ints& sum : sums) sum = LoadInts(product.start + column);
  const Ints zero = LoadInts(product.w_zero + column);
  ConstByteRows x = product.x.At(row, column);
  for (int64_t tap = 0; tap < product.taps; ++tap, x.data += product.tap_stride) {
    // The upper half of each lane of x is 0, so a product of pairs is that of the lanes.
    const Ints weights = LoadWidened(product.filter + tap * kStripWidth + column) - zero;
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      sums[r] +=
          PairProducts(hn::BitCast(kShorts, LoadWidened(x.row(r))), hn::BitCast(kShorts, weights));
    }
  }
  int32_t* to = product.sums.At(row, column);
  RT2_UNROLL
  for (int r = 0; r < kRows; ++r) StoreInts(sums[r], to + r * kPanelWidth);
}

void Depthwise(const DepthwiseProduct& arguments) {
  const DepthwiseProduct product = arguments;  // A copy, which the stores cannot alias.
  constexpr int kRows = 7;
  const int64_t columns = product.sums.columns;
  int64_t row = 0;
  for (; row + kRows <= product.sums.rows; row += kRows) {
    for (int64_t column = 0; column < columns; column += kLanes)
      DepthwiseTile<kRows>(product, row, column);
  }
  for (; row < product.sums.rows; ++row) {
    for (int64_t column = 0; column < columns; column += kLanes)
      DepthwiseTile<1>(product, row, column);
  }
}

// Modulo 2^32.
uint32_t SumOfBytes(const uint8_t* x, int64_t size) {
  const hn::ScalableTag<uint64_t> longs;
  auto sums = hn::Zero(longs);
  int64_t index = 0;
  for (; index + kByteLanes <= size; index += kByteLanes)
    sums += hn::SumsOf8(hn::LoadU(kBytes, x + index));
  uint64_t sum = hn::GetLane(hn::SumOfLanes(longs, sums));
  for (; index < size; ++index) sum += x[index];
  return sum;
}

void SubtractZeros(const ByteProduct& product, int32_t shift, const int32_t* w_zero) {
  for (int64_t row = 0; row < product.sums.rows; ++row) {
    const int64_t sum = SumOfBytes(product.x.row(row), product.depth) - shift * product.depth;
    const Ints factor = hn::Set(kInts, static_cast<int32_t>(sum));
    for (int64_t column = 0; column < product.sums.columns; column += kLanes) {
      int32_t* sums = product.sums.At(row, column);
      StoreInts(LoadInts(sums) - factor * LoadInts(w_zero + column), sums);
    }
  }
}

}  // namespace

const ByteProductKernels kByteProductKernels = {ByDots::kShift, MultiplyWithDots, Multiply,
                                                Depthwise, SubtractZeros};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
