// The matrix product's register tile.
#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "runtime_rt2/cpu/dense/bfloat16-inl.h"
#include "runtime_rt2/cpu/dense/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// The sums of a tile hide the latency of a multiply-add, and leave registers for one row of
// weights and a broadcast: 12 of AVX2's 16, 24 of the 32 that AVX-512 and NEON have.
constexpr int kTileVectors = kLanes == 8 ? 2 : 4;
constexpr int kTileRows = HWY_ARCH_X86 && kLanes == 4 ? 2 : 6;
constexpr int64_t kTileColumns = kTileVectors * kLanes;
// A lone row needs more vectors to hide that latency, and more streams to keep memory busy.
constexpr int kLoneRowVectors = 8;
constexpr int64_t kStepsPerPrefetch = 4;

// Tiles of equal height, one below the other.
struct TileStack {
  ConstRows a;
  Panels b;
  Rows y;
  int64_t depth;
  Finish finish;
  Panels prefetch;
  int64_t prefetch_step;  // So small that all tiles of a strip together cover the next strip.
};

template <int kRows, int kVectors>
using Sums = Floats[kRows][kVectors];

// The first or the second of each pair of bfloat16.
HWY_INLINE Floats Widened(Floats pairs, bool second) {
  const Ints bits = hn::BitCast(kInts, pairs);
  return hn::BitCast(kFloats, second ? bits & hn::Set(kInts, ~0xFFFF) : hn::ShiftLeft<16>(bits));
}

// The steps of depth in one row of b.
template <Numbers kNumbers>
constexpr int64_t kRowSteps = kNumbers == Numbers::kBfloat16Weights ? 2 : 1;

// `a` is at the step already, and `b` is not.
template <int kRows, int kVectors, Numbers kNumbers>
HWY_INLINE void MultiplyAddStep(ConstRows a, Panels b, int64_t step, Sums<kRows, kVectors>& sums) {
  Floats weights[kVectors];
  RT2_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    weights[v] = LoadWeights(b, step / kRowSteps<kNumbers>, v);
    if constexpr (kRowSteps<kNumbers> == 2) weights[v] = Widened(weights[v], step % 2 != 0);
  }
  // Loading a pair again is cheaper than the spill that keeping it would cause.
  if constexpr (kRowSteps<kNumbers> == 2) asm("" ::: "memory");
  AddOuterProduct<kRows, kVectors, kNumbers>(a, weights, sums);
}

// Computes `count` tiles, and moves `stack` down past them.
template <int kRows, int kVectors, Numbers kNumbers>
void MultiplyTiles(TileStack& stack, int64_t count) {
  constexpr int64_t kPanels = DivideUp(kVectors * kLanes, kPanelWidth);
  for (; count > 0; --count) {
    Sums<kRows, kVectors> sums;
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const float* bias = stack.finish.bias;
      const Floats start = bias == nullptr ? Splat(0) : LoadFloats(bias + v * kLanes);
      RT2_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = start;
    }
    // The lines of the next tile may be in another core, from an earlier use of the memory.
    RT2_UNROLL
    for (int i = 0; i < kRows * kPanels; ++i)
      PrefetchToWrite(stack.y.row(kRows + i / kPanels) + i % kPanels * kPanelWidth);
    ConstRows a = stack.a;
    Panels b = stack.b;
    const float* prefetch = stack.prefetch.data;
    for (int64_t left = stack.depth / kStepsPerPrefetch; left > 0; --left) {
      RT2_UNROLL
      for (int64_t panel = 0; panel < kPanels; ++panel) {
        __builtin_prefetch(prefetch + panel * stack.prefetch.stride, 0, 2);
      }
      prefetch += stack.prefetch_step;
      // Given an offset for each step and row instead, GCC keeps them all, on the stack.
      RT2_UNROLL
      for (int64_t step = 0; step < kStepsPerPrefetch; ++step, ++a.data)
        MultiplyAddStep<kRows, kVectors, kNumbers>(a, b, step, sums);
      b.data += kStepsPerPrefetch / kRowSteps<kNumbers> * kPanelWidth;
    }
    for (int64_t step = 0, left = stack.depth % kStepsPerPrefetch; step < left; ++step, ++a.data)
      MultiplyAddStep<kRows, kVectors, kNumbers>(a, b, step, sums);
    FinishTile<kRows, kVectors, kNumbers>(stack.finish, sums, stack.y);
    stack.prefetch.data = prefetch;
    stack.a.data += kRows * stack.a.stride;
    stack.y.data += kRows * stack.y.stride;
    stack.finish.addend = stack.finish.addend.At(kRows, 0);
  }
}

template <Numbers kNumbers, int... kIndex>
constexpr auto ListTiles(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{
      MultiplyTiles<kIndex / kTileVectors + 1, kIndex % kTileVectors + 1, kNumbers>...};
}

template <Numbers kNumbers>
void MultiplyTiles(int64_t rows, int64_t vectors, TileStack& stack, int64_t count) {
  static constexpr auto kTiles =
      ListTiles<kNumbers>(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  kTiles[(rows - 1) * kTileVectors + vectors - 1](stack, count);
}

TileStack StackAt(const ProductBlock& block, int64_t column, int64_t columns) {
  Panels b = block.b.At(0, column - column % kPanelWidth);
  Panels next = {b.data + PanelCount(columns) * b.stride, b.stride};
  if (column + columns >= block.columns) next = block.upcoming.data == nullptr ? b : block.upcoming;
  b.data += column % kPanelWidth;
  return {block.a, b,          block.y.At(0, column), block.depth, block.finish.At(0, column),
          next,    kPanelWidth};
}

// The columns that do not fill a vector. Panels are padded, but nothing else is.
template <Numbers kNumbers>
void MultiplyLastColumns(const ProductBlock& block, int64_t column) {
  const int64_t count = block.columns - column;
  const Finish finish = block.finish.At(0, column);
  float bias[kLanes];
  StoreFloats(finish.bias == nullptr ? Splat(0) : LoadSome(finish.bias, count), bias);
  float sums[kTileRows][kLanes];
  TileStack stack = StackAt(block, column, count);
  stack.finish = {.bias = bias};
  for (int64_t first = 0; first < block.rows; first += kTileRows) {
    const int64_t rows = std::min<int64_t>(kTileRows, block.rows - first);
    stack.y = {sums[0], kLanes};
    MultiplyTiles<kNumbers>(rows, 1, stack, 1);
    for (int64_t r = 0; r < rows; ++r) {
      Floats sum = LoadFloats(sums[r]);
      if (finish.addend)
        sum = AddSums<kNumbers>(sum, LoadSome(finish.addend.row(first + r), count));
      if (finish.clamp != nullptr) {
        sum = Clamped(sum, Splat(finish.clamp->alpha), Splat(finish.clamp->beta));
      }
      StoreSome(sum, block.y.row(first + r) + column, count);
    }
  }
}

template <Numbers kNumbers>
void MultiplyAs(const ProductBlock& block) {
  if (block.rows == 0) return;
  int64_t column = 0;
  constexpr int64_t kLoneRowColumns = kLoneRowVectors * kLanes;
  for (; block.rows == 1 && column + kLoneRowColumns <= block.columns; column += kLoneRowColumns) {
    TileStack stack = StackAt(block, column, kLoneRowColumns);
    MultiplyTiles<1, kLoneRowVectors, kNumbers>(stack, 1);
  }
  // Tiles of two neighbouring heights, because a very low one would wait on its own sums.
  const int64_t tiles = DivideUp(block.rows, kTileRows);
  const int64_t height = DivideUp(block.rows, tiles);
  const int64_t lower_tiles = height * tiles - block.rows;
  const int64_t prefetch_step =
      std::min(kPanelWidth, DivideUp(kStepsPerPrefetch / kRowSteps<kNumbers> * kPanelWidth, tiles));
  while (column + kLanes <= block.columns) {
    const int64_t vectors = std::min<int64_t>(kTileVectors, (block.columns - column) / kLanes);
    TileStack stack = StackAt(block, column, vectors * kLanes);
    stack.prefetch_step = prefetch_step;
    MultiplyTiles<kNumbers>(height, vectors, stack, tiles - lower_tiles);
    if (lower_tiles > 0) MultiplyTiles<kNumbers>(height - 1, vectors, stack, lower_tiles);
    column += vectors * kLanes;
  }
  if (column < block.columns) MultiplyLastColumns<kNumbers>(block, column);
}

// Widens a strip of weights at a time, once for all rows.
void MultiplyWidened(const ProductBlock& block) {
  const int64_t pairs = DivideUp(block.depth, 2);
  ProductBlock strip = block;
  strip.b = {block.widened, 2 * pairs * kPanelWidth};
  for (int64_t column = 0; column < block.columns; column += kTileColumns) {
    strip.columns = std::min(kTileColumns, block.columns - column);
    float* to = block.widened;
    for (int64_t panel = 0; panel < PanelCount(strip.columns); ++panel) {
      const float* from = block.b.At(0, column + panel * kPanelWidth).data;
      for (int64_t left = pairs; left > 0; --left, from += kPanelWidth, to += 2 * kPanelWidth) {
        RT2_UNROLL
        for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
          const Floats both = LoadFloats(from + lane);
          StoreFloats(Widened(both, false), to + lane);
          StoreFloats(Widened(both, true), to + kPanelWidth + lane);
        }
      }
    }
    const int64_t next = column + kTileColumns;
    strip.y = block.y.At(0, column);
    strip.finish = block.finish.At(0, column);
    strip.upcoming = next < block.columns ? block.b.At(0, next) : block.upcoming;
    MultiplyAs<Numbers::kFloat32>(strip);
  }
}

void Multiply(const ProductBlock& block) {
  if (block.numbers == Numbers::kFloat32) return MultiplyAs<Numbers::kFloat32>(block);
  if (block.numbers == Numbers::kInt16Pairs) return MultiplyAs<Numbers::kInt16Pairs>(block);
#if RT2_BFLOAT16_DOTS
  if (block.numbers == Numbers::kBfloat16Pairs) return MultiplyAs<Numbers::kBfloat16Pairs>(block);
#endif
  block.widened != nullptr ? MultiplyWidened(block) : MultiplyAs<Numbers::kBfloat16Weights>(block);
}

#if RT2_BFLOAT16_DOTS
HWY_INLINE void StoreNarrowed(Floats x, float* to) {
  x = WithinBfloat16(kFloats, x);
  const hn::Half<FloatTag> half;
  hn::Vec<decltype(half)> pairs;
#if HWY_ARCH_X86
  asm("vcvtneps2bf16 %1, %0" : "=v"(pairs.raw) : "v"(x.raw));
#else
  asm(".arch_extension bf16\n bfcvtn %0.4h, %1.4s" : "=w"(pairs.raw) : "w"(x.raw));
#endif
  hn::StoreU(pairs, half, to);
}

void Narrow(ConstRows x, int64_t rows, int64_t columns, Rows pairs) {
  for (int64_t row = 0; row < rows; ++row) {
    ForEachVector(columns, [&](int64_t column, int64_t count) RT2_INLINE_LAMBDA {
      StoreNarrowed(LoadSome(x.row(row) + column, count), pairs.row(row) + column / 2);
    });
  }
}
#else
constexpr decltype(ProductKernels::narrow) Narrow = nullptr;
#endif

}  // namespace

const ProductKernels kProductKernels = {kTileRows, kTileColumns, Multiply, Narrow};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
