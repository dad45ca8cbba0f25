// Products of float32 activations with block-quantised weights.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "runtime_rt2/cpu/gemm/kernels/block_codes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// What a code stands for, before its zero point and scale. It is in the lowest bits of its lane.
template <int kBits, bool kLevels>
HWY_INLINE Floats ValueOf(Ints codes, const float* levels) {
#if HWY_TARGET == HWY_AVX3
  // One permutation masks and converts.
  if constexpr (kBits <= 4) {
    const Floats table =
        kLevels ? LoadFloats(levels)
                : hn::ConvertTo(kFloats, hn::Iota(kInts, 0) & hn::Set(kInts, (1 << kBits) - 1));
    return Floats{_mm512_maskz_permutexvar_ps(UINT16_MAX, codes.raw, table.raw)};
  }
#elif HWY_TARGET == HWY_AVX2
  if constexpr (kLevels) {
    return Floats{_mm256_blendv_ps(_mm256_permutevar8x32_ps(LoadFloats(levels).raw, codes.raw),
                                   _mm256_permutevar8x32_ps(LoadFloats(levels + 8).raw, codes.raw),
                                   hn::BitCast(kFloats, hn::ShiftLeft<28>(codes)).raw)};
  }
#endif
  const Ints code = codes & hn::Set(kInts, (1 << kBits) - 1);
  if constexpr (kLevels) return hn::GatherIndex(kFloats, levels, code);
  return hn::ConvertTo(kFloats, code);
}

template <int kCodeBits, bool kLevels>
struct FloatsByCodes {
  static constexpr int kBits = kCodeBits;
  static constexpr int kRows = kFloatTileRows;

  template <int kVectors>
  static HWY_INLINE void LoadZeros(const CodeCursor& at, Floats (&zeros)[kVectors]) {
    if (at.has_zeros()) return LoadNumbers(at.zeros, zeros);
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) zeros[v] = Splat(kMiddleCode<kBits>);
  }

  // Calls visit(row, vector, weights before their scale) for all of a chunk.
  template <int kVectors, class Visit>
  static HWY_INLINE void Decode(AnyPanels chunk, const float* levels,
                                const Floats (&zeros)[kVectors], const Visit& visit) {
    ForEachConstant<kCodeDepthUnit>([&](auto row) RT2_INLINE_LAMBDA {
      constexpr int kRow = decltype(row)::value;
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Floats value =
            ValueOf<kBits, kLevels>(LoadQuad<kBits, kRow / 4, kRow % 4 * 8>(chunk, v), levels);
        visit(kRow, v, kLevels ? value : value - zeros[v]);
      }
    });
  }

  template <int kHeight, int kVectors>
  static HWY_INLINE void AddGroup(CodeCursor& at, bool two_chunks,
                                  Floats (&sums)[kHeight][kVectors]) {
    Floats zeros[kVectors];
    LoadZeros(at, zeros);
    for (int64_t chunk = 0; chunk < (two_chunks ? 2 : 1); ++chunk) {
      Floats partial[kHeight][kVectors];
      RT2_UNROLL
      for (int i = 0; i < kHeight * kVectors; ++i) partial[i / kVectors][i % kVectors] = Splat(0);
      Decode(at.Chunk<kBits>(chunk), at.levels, zeros,
             [&](int step, int v, Floats weights) RT2_INLINE_LAMBDA {
               RT2_UNROLL
               for (int r = 0; r < kHeight; ++r)
                 AddProduct(partial[r][v], Splat(at.a.Row<float>(r)[step]), weights);
             });
      at.a.data += kCodeDepthUnit * sizeof(float);
      Floats scales[kVectors];
      LoadNumbers(at.scales, scales);
      RT2_UNROLL
      for (int i = 0; i < kHeight * kVectors; ++i) {
        AddProduct(sums[i / kVectors][i % kVectors], partial[i / kVectors][i % kVectors],
                   scales[i % kVectors]);
      }
    }
  }

  static void Widen(const GemmBlock& block, Rows to) {
    alignas(kCacheLine) float last[kCodeDepthUnit * kPanelWidth];
    for (int64_t panel = 0; panel < PanelCount(block.columns); ++panel) {
      CodeCursor at = CodeCursor::At(block, panel * kPanelWidth);
      for (int64_t row = 0; row < block.depth; row += kCodeDepthUnit, at.Pass<kBits>(1)) {
        Floats zeros[kPanelVectors];
        Floats scales[kPanelVectors];
        LoadZeros(at, zeros);
        LoadNumbers(at.scales, scales);
        PrefetchGroup<kBits, 1>(at);
        float* place = to.row(panel) + row * kPanelWidth;
        float* rows = row + kCodeDepthUnit <= block.depth ? place : last;
        Decode(at.b, at.levels, zeros, [&](int step, int v, Floats weights) RT2_INLINE_LAMBDA {
          StoreFloats(weights * scales[v], rows + step * kPanelWidth + v * kLanes);
        });
        if (rows == last) std::copy_n(last, (block.depth - row) * kPanelWidth, place);
      }
    }
  }
};

}  // namespace

void PadRowsForCodes(ConstAnyRows a, int64_t rows, int64_t depth, AnyRows to) {
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(to.row(row), a.row(row), depth * sizeof(float));
    std::fill(to.Row<float>(row) + depth, to.Row<float>(row) + RoundUp(depth, kCodeDepthUnit), 0);
  }
}

template <int kBits>
void BlockCodeKernels<kBits>::Multiply(const GemmBlock& block) {
  if constexpr (kBits == 4) {
    if (block.b_scaling->levels != nullptr)
      return MultiplyInCodeTiles<FloatsByCodes<kBits, true>>(block);
  }
  MultiplyInCodeTiles<FloatsByCodes<kBits, false>>(block);
}

template <int kBits>
int64_t BlockCodeKernels<kBits>::Widen(const GemmBlock& block, Rows to) {
  const bool has_levels = block.b_scaling->levels != nullptr;
  (has_levels ? FloatsByCodes < kBits, kBits == 4 > ::Widen : FloatsByCodes<kBits, false>::Widen)(
      block, to);
  return 0;
}

template struct BlockCodeKernels<2>;
template struct BlockCodeKernels<4>;
template struct BlockCodeKernels<8>;

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
