// The register tile, from which most micro-kernels are made. It takes one 32-bit word of each row
// of activations at a time, which is a step. A format describes the arithmetic:
//
//   using Accumulator = ...;                  // float or int32_t. Operands are vectors of it too.
//   static constexpr int64_t kStepDepth;      // The depth that a step covers,
//   static constexpr int64_t kStepBytes;      // and the bytes of one panel.
//   // The columns from `lane` on, some steps after `panel`, which is at a multiple of four steps.
//   static Vector LoadWeights(const std::byte* panel, int64_t step, int64_t lane);
//   static void MultiplyAdd(Vector& sum, Vector activation, Vector weights);
//
// One whose weights need numbers from the panels' trailers also has its own Columns, LoadColumns
// and Decode. One that does more than add up its steps has its own MultiplyTiles.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "runtime_rt2/cpu/gemm/epilogue-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

inline constexpr int64_t kStepSize = 4;
inline constexpr int64_t kStepsPerPrefetch = 4;
// A GEMV needs more vectors to hide the latency, and more streams to keep memory busy.
inline constexpr int kGemvVectors = 8;

// The base of formats whose weights have a word for each step and column, as the activations do.
template <class T, int64_t kDepth>
struct WordWeights {
  using Accumulator = T;
  static constexpr int64_t kStepDepth = kDepth;
  static constexpr int64_t kStepBytes = kPanelWidth * kStepSize;

  static HWY_INLINE VectorOf<T> LoadWeights(const std::byte* panel, int64_t step, int64_t lane) {
    return LoadAs<T>(panel + step * kStepBytes + lane * kStepSize);
  }

  // What the weights of one vector of columns share, and what it makes of those that are loaded.
  struct Columns {};
  static HWY_INLINE Columns LoadColumns(const std::byte* /*trailer*/, int64_t /*lane*/) {
    return {};
  }
  static HWY_INLINE VectorOf<T> Decode(VectorOf<T> weights, const Columns& /*columns*/) {
    return weights;
  }
};

// Also the base of formats that widen narrower weights, with their own kStepBytes and LoadWeights.
struct Float32Weights : WordWeights<float, 1> {
  static HWY_INLINE void MultiplyAdd(Floats& sum, Floats a, Floats b) { AddProduct(sum, a, b); }
};

template <class Format>
using Sums = VectorOf<typename Format::Accumulator>;

// Of each panel, in kStepsPerPrefetch steps. Two tiles can then fetch all weights of the next
// stack.
template <class Format>
inline constexpr int64_t kPrefetchedLines =
    DivideUp(kStepsPerPrefetch * Format::kStepBytes, 2 * kCacheLine);

// One vector from panels that lie side by side.
template <class Format>
HWY_INLINE Sums<Format> LoadPanelVector(AnyPanels b, int64_t step, int vector) {
  return Format::LoadWeights(b.data + vector / kPanelVectors * b.stride, step,
                             vector % kPanelVectors * kLanes);
}

template <class Format, int kVectors>
HWY_INLINE void LoadPanelColumns(AnyPanels trailer, typename Format::Columns (&columns)[kVectors]) {
  RT2_UNROLL
  for (int v = 0; v < kVectors; ++v)
    columns[v] = Format::LoadColumns(trailer.At(0, v * kLanes).data, v % kPanelVectors * kLanes);
}

// The first word of each row of `a`, times a row of weights.
template <class Format, int kRows, int kVectors>
HWY_INLINE void AddOuterProduct(ConstAnyRows a, const Sums<Format> (&weights)[kVectors],
                                Sums<Format> (&sums)[kRows][kVectors]) {
  RT2_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const auto activation = BroadcastAs<typename Format::Accumulator>(a.row(r));
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) Format::MultiplyAdd(sums[r][v], activation, weights[v]);
  }
}

// How far a tile has come along the depth.
struct TileCursor {
  ConstAnyRows a;
  AnyPanels b;
  AnyPanels prefetch;
  int64_t prefetch_step;
};

// Tiles of equal height, one below the other.
struct TileStack {
  ConstAnyRows a;
  AnyPanels b;
  AnyPanels b_trailer;
  AnyRows c;
  int64_t steps;
  FusedEpilogue fused;
  AnyPanels prefetch;
  int64_t prefetch_step;        // So small that all tiles of a stack together cover the next stack.
  int64_t last_lanes = kLanes;  // Of the last vector. Panels are padded, but nothing else is.

  int64_t LanesOf(int vector, int vectors) const {
    return vector + 1 < vectors ? kLanes : last_lanes;
  }
  TileCursor Top() const { return {a, b, prefetch, prefetch_step}; }
  void MoveDown(int64_t rows, const TileCursor& end) {
    prefetch.data = end.prefetch.data;
    a.data += rows * a.stride;
    c.data += rows * c.stride;
    fused.addend = fused.addend.At(rows, 0);
  }
};

// `a` is at the step already, and `b` is not.
template <class Format, int kRows, int kVectors>
HWY_INLINE void MultiplyStep(ConstAnyRows a, AnyPanels b, int64_t step,
                             const typename Format::Columns (&columns)[kVectors],
                             Sums<Format> (&sums)[kRows][kVectors]) {
  Sums<Format> weights[kVectors];
  RT2_UNROLL
  for (int v = 0; v < kVectors; ++v)
    weights[v] = Format::Decode(LoadPanelVector<Format>(b, step, v), columns[v]);
  // Where steps share their bytes, loading them again is cheaper than the spill of keeping them.
  if constexpr (Format::kStepBytes < kCacheLine) asm("" ::: "memory");
  AddOuterProduct<Format>(a, weights, sums);
}

// Moves `at` past them. Only the last steps of the depth may be no multiple of kStepsPerPrefetch.
template <class Format, int kRows, int kVectors>
HWY_INLINE void MultiplySteps(TileCursor& at, int64_t steps,
                              const typename Format::Columns (&columns)[kVectors],
                              Sums<Format> (&sums)[kRows][kVectors]) {
  constexpr int64_t kPanels = DivideUp(kVectors, kPanelVectors);
  constexpr int64_t kLines = kRows == 1 ? 1 : kPrefetchedLines<Format>;
  for (; steps >= kStepsPerPrefetch; steps -= kStepsPerPrefetch) {
    RT2_UNROLL
    for (int64_t i = 0; i < kPanels * kLines; ++i)
      __builtin_prefetch(
          at.prefetch.data + i / kLines * at.prefetch.stride + i % kLines * kCacheLine, 0, 2);
    at.prefetch.data += at.prefetch_step;
    // Given an offset for each step and row instead, GCC keeps them all, on the stack.
    RT2_UNROLL
    for (int64_t step = 0; step < kStepsPerPrefetch; ++step, at.a.data += kStepSize)
      MultiplyStep<Format>(at.a, at.b, step, columns, sums);
    at.b.data += kStepsPerPrefetch * Format::kStepBytes;
  }
  for (int64_t step = 0; step < steps; ++step, at.a.data += kStepSize)
    MultiplyStep<Format>(at.a, at.b, step, columns, sums);
}

// The lines of the output and of the addend may be in another core. A tile asks for its own, or for
// those of the next if it would be done before they come.
template <int kRows, int kVectors>
HWY_INLINE void PrefetchOutput(const TileStack& stack) {
  constexpr int64_t kPanels = DivideUp(kVectors, kPanelVectors);
  constexpr int64_t kStepsOfLatency = 96;
  const int64_t first = stack.steps < kStepsOfLatency ? kRows : 0;
  const ConstAnyRows addend = stack.fused.addend;
  const bool adds = addend && addend.data != stack.c.data;
  for (int64_t row = first; row < first + kRows; ++row) {
    RT2_UNROLL
    for (int64_t panel = 0; panel < kPanels; ++panel) {
      PrefetchToWrite(stack.c.row(row) + panel * kCacheLine);
      if (adds) __builtin_prefetch(addend.row(row) + panel * kCacheLine);
    }
  }
}

// Computes `count` tiles, and moves `stack` down past them.
template <class Format, int kRows, int kVectors>
void MultiplyTiles(TileStack& stack, int64_t count) {
  using T = Format::Accumulator;
  typename Format::Columns columns[kVectors] = {};
  if (stack.steps > 0) LoadPanelColumns<Format>(stack.b_trailer, columns);
  for (; count > 0; --count) {
    Sums<Format> sums[kRows][kVectors];
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Sums<Format> bias = LoadBias<T>(stack.fused, v * kLanes, stack.LanesOf(v, kVectors));
      RT2_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
    }
    if constexpr (std::is_same_v<T, float>) PrefetchOutput<kRows, kVectors>(stack);
    TileCursor at = stack.Top();
    MultiplySteps<Format>(at, stack.steps, columns, sums);
    StoreTile<T>(stack.fused, sums, stack.c, 0, 0, stack.last_lanes);
    stack.MoveDown(kRows, at);
  }
}

using TileFunction = void (*)(TileStack& stack, int64_t count);

template <class Format, int kRows, int kVectors>
constexpr TileFunction TilesOf() {
  if constexpr (requires { Format::template MultiplyTiles<kRows, kVectors>; }) {
    return Format::template MultiplyTiles<kRows, kVectors>;
  } else {
    return MultiplyTiles<Format, kRows, kVectors>;
  }
}

template <class Format, int... kIndex>
constexpr auto ListTiles(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{TilesOf<Format, kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>()...};
}

template <class Format>
void MultiplyTiles(int64_t rows, int64_t vectors, TileStack& stack, int64_t count) {
  static constexpr auto kTiles =
      ListTiles<Format>(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  kTiles[(rows - 1) * kTileVectors + vectors - 1](stack, count);
}

template <class Format>
TileStack StackAt(const GemmBlock& block, int64_t column, int64_t columns) {
  AnyPanels b = block.b.At(0, column);
  AnyPanels next = b.At(0, RoundUp(columns, kPanelWidth));
  if (column + columns >= block.columns) next = block.upcoming.data == nullptr ? b : block.upcoming;
  return {block.a,
          b,
          block.b_trailer.At(0, column),
          block.c.At(0, column * kAccumulatorSize),
          DivideUp(block.depth, Format::kStepDepth),
          block.fused.At(0, column),
          next,
          kCacheLine};
}

// A micro-kernel for a block of any size.
template <class Format>
void MultiplyInTiles(const GemmBlock& block) {
  if (block.rows == 0) return;
  int64_t column = 0;
  constexpr int64_t kGemvColumns = kGemvVectors * kLanes;
  for (; block.rows == 1 && column + kGemvColumns <= block.columns; column += kGemvColumns) {
    TileStack stack = StackAt<Format>(block, column, kGemvColumns);
    TilesOf<Format, 1, kGemvVectors>()(stack, 1);
  }
  // Tiles of two neighbouring heights, because a very low one would wait on its own sums.
  const int64_t tiles = DivideUp(block.rows, kTileRows);
  const int64_t height = DivideUp(block.rows, tiles);
  const int64_t lower_tiles = height * tiles - block.rows;
  const int64_t prefetch_step = std::min(kPrefetchedLines<Format> * kCacheLine,
                                         DivideUp(kStepsPerPrefetch * Format::kStepBytes, tiles));
  while (column < block.columns) {
    const int64_t left = DivideUp(block.columns - column, kLanes);
    // Nor is a tile left with a single vector, where each is a panel.
    const int64_t vectors = kPanelVectors == 1 && left == kTileVectors + 1
                                ? kTileVectors - 1
                                : std::min<int64_t>(kTileVectors, left);
    TileStack stack = StackAt<Format>(block, column, vectors * kLanes);
    stack.prefetch_step = prefetch_step;
    stack.last_lanes = std::min(kLanes, block.columns - column - (vectors - 1) * kLanes);
    MultiplyTiles<Format>(height, vectors, stack, tiles - lower_tiles);
    if (lower_tiles > 0) MultiplyTiles<Format>(height - 1, vectors, stack, lower_tiles);
    column += vectors * kLanes;
  }
}

// The first tile of a whole strip, which also stores the weights that it widens.
template <class Format>
void WidenAndMultiply(const GemmBlock& block, Rows to) {
  typename Format::Columns columns[kTileVectors];
  LoadPanelColumns<Format>(block.b_trailer, columns);
  Floats sums[kTileRows][kTileVectors];
  RT2_UNROLL
  for (int i = 0; i < kTileRows * kTileVectors; ++i)
    sums[i / kTileVectors][i % kTileVectors] =
        LoadBias<float>(block.fused, i % kTileVectors * kLanes);
  ConstAnyRows a = block.a;
  AnyPanels b = block.b;
  const auto multiply = [&](int64_t step) RT2_INLINE_LAMBDA {
    Floats weights[kTileVectors];
    RT2_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      weights[v] = Format::Decode(LoadPanelVector<Format>(b, step, v), columns[v]);
      StoreFloats(weights[v], to.row(v / kPanelVectors) + v % kPanelVectors * kLanes);
    }
    AddOuterProduct<Format>(a, weights, sums);
    a.data += kStepSize;
    to.data += kPanelWidth;
  };
  for (int64_t left = block.depth / kStepsPerPrefetch; left > 0; --left) {
    RT2_UNROLL
    for (int64_t step = 0; step < kStepsPerPrefetch; ++step) multiply(step);
    b.data += kStepsPerPrefetch * Format::kStepBytes;
  }
  for (int64_t step = 0, left = block.depth % kStepsPerPrefetch; step < left; ++step)
    multiply(step);
  StoreTile<float>(block.fused, sums, block.c);
}

// MicroKernel::widen_weights, for a format that is derived from Float32Weights.
template <class Format>
int64_t WidenPanels(const GemmBlock& block, Rows to) {
  // Fewer rows would leave a second tile so low that it waits on its own sums.
  if (block.rows >= kTileRows + kTileRows / 2 && block.columns == kTileColumns) {
    WidenAndMultiply<Format>(block, to);
    return kTileRows;
  }
  const int64_t depth = block.depth;
  for (int64_t panel = 0; panel < PanelCount(block.columns); ++panel) {
    AnyPanels b = block.b.At(0, panel * kPanelWidth);
    typename Format::Columns columns[kPanelVectors];
    LoadPanelColumns<Format>(block.b_trailer.At(0, panel * kPanelWidth), columns);
    float* row = to.row(panel);
    const auto widen = [&](int64_t step) RT2_INLINE_LAMBDA {
      RT2_UNROLL
      for (int v = 0; v < kPanelVectors; ++v, row += kLanes)
        StoreFloats(Format::Decode(LoadPanelVector<Format>(b, step, v), columns[v]), row);
    };
    for (int64_t left = depth / kStepsPerPrefetch; left > 0; --left) {
      RT2_UNROLL
      for (int64_t step = 0; step < kStepsPerPrefetch; ++step) widen(step);
      b.data += kStepsPerPrefetch * Format::kStepBytes;
    }
    for (int64_t step = 0; step < depth % kStepsPerPrefetch; ++step) widen(step);
  }
  return 0;
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
