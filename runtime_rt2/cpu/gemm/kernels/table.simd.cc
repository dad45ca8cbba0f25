// The micro-kernels of one vector target. Of the rows for a number format, the best comes first,
// and the last needs neither a further CPU feature nor a number of rows.
#include <span>

#include "runtime_rt2/cpu/gemm/kernels/block_codes.h"
#include "runtime_rt2/cpu/gemm/kernels/kernels.h"
#include "runtime_rt2/encodings/code_panels.h"

namespace rt2::RT2_TARGET {
namespace {

using enum CpuFeatures;
using enum DataType;

constexpr CpuFeatures kTarget = HWY_TARGET == HWY_AVX3   ? kAvx512
                                : HWY_TARGET == HWY_AVX2 ? kAvx2
                                                         : kBaseline;
constexpr CpuFeatures kDots = kTarget == kAvx512 ? kAvx512Vnni : HWY_ARCH_X86 ? kAvxVnni : kNeonDot;

constexpr NumberFormat kFloat32Format = {kFloat, Encoding::kPanels, kFloat, "MatMul", "Conv"};
constexpr NumberFormat kBfloat16Format = {kFloat, Encoding::kBfloat16Panels, kFloat,
                                          "MatMulBfloat16", "ConvBfloat16"};
constexpr NumberFormat kInt16Format = {kInt32, Encoding::kPanels, kInt32, "MatMulInt16", {}};
constexpr NumberFormat kInt8Format = {
    kUint8, Encoding::kInt8Panels, kInt32, "QuantizedMatMul", "QuantizedConv", 0.5};

// A panel this deep stays in the L1 cache while the rows pass by. The four panels of AVX-512's tile
// would not, but its CPUs have a large and quick L2 cache, and gain by fewer passes over the
// output.
constexpr Blocking kRegisterTiles = kTarget == kAvx512
                                        ? Blocking{kTileRows, kTileColumns, 108, 768}
                                        : Blocking{kTileRows, kTileColumns, 216, 384};
constexpr Blocking kInt16RegisterTiles = {kTileRows, kTileColumns, kRegisterTiles.block_rows,
                                          2 * kRegisterTiles.block_depth};
// The accumulators of a strip stay in the L1 cache.
constexpr Blocking kInt8RegisterTiles = {kTileRows, kTileColumns, 126, 1536};
// Each few lines of weights cost a branch and their loads, which many rows must share.
constexpr Blocking kInt8Passes = {56, kPanelWidth, 130, 1536};

// The two rows of a scaled encoding. With one tile of rows, each weight is decoded once anyway.
template <Encoding kEncoding>
constexpr MicroKernel kWidenedOnce = {.name = "scaled widened once",
                                      .format = {kFloat, kEncoding, kFloat, "MatMul", "Conv"},
                                      .features = kTarget,
                                      .fewest_rows = kTileRows + 1,
                                      .blocking = kRegisterTiles,
                                      .multiply = MultiplyFloat32,
                                      .widen_weights = ScaledKernels<kEncoding>::Widen,
                                      .winograd = &kFloat32Winograd};
template <Encoding kEncoding>
constexpr MicroKernel kWidenedInRegisters = {.name = "scaled widened in registers",
                                             .format = kWidenedOnce<kEncoding>.format,
                                             .features = kTarget,
                                             .blocking = kRegisterTiles,
                                             .multiply = ScaledKernels<kEncoding>::Multiply};

template <Encoding kEncoding, bool kByDots>
constexpr MicroKernel kInt16Blocks = {
    .name = kByDots ? "int16 blocks by dots" : "int16 blocks",
    .format = {kFloat, kEncoding, kFloat, "MatMul16Bit", "Conv16Bit", 0.5, /*rounds_rows=*/true},
    .features = kByDots ? kTarget | kDots : kTarget,
    .blocking = kInt16RegisterTiles,
    .multiply = MultiplyInt16Blocks<kEncoding, kByDots>,
    .convert_activations = RoundRows,
    .winograd = kEncoding == Encoding::kInt16Panels ? &kInt16Winograd : &kInt8PairsWinograd};

// The rows for block-quantised weights.
template <int kBits>
constexpr MicroKernel kCodesWidenedOnce = {
    .name = "codes widened once",
    .format = {kFloat, CodePanelsOf(kBits), kFloat, "BlockMatMul", {}},
    .features = kTarget,
    .fewest_rows = 2 * kFloatTileRows + 1,
    .blocking = kRegisterTiles,
    .multiply = MultiplyFloat32,
    .widen_weights = BlockCodeKernels<kBits>::Widen};
template <int kBits>
constexpr MicroKernel kCodesWidenedInRegisters = {
    .name = "codes widened in registers",
    .format = kCodesWidenedOnce<kBits>.format,
    .features = kTarget,
    .blocking = {2 * kFloatTileRows, kCodeTilePanels* kPanelWidth, 2 * kFloatTileRows, 4096},
    .multiply = BlockCodeKernels<kBits>::Multiply,
    .convert_activations = PadRowsForCodes};
template <int kBits, int kBlock, bool kByDots>
constexpr MicroKernel kCodesByBytes = {
    .name = kByDots ? "codes by byte dots" : "codes by bytes",
    .format = {kFloat, CodePanelsOf(kBits), kFloat, "BlockMatMul8Bit", {}, 0.5, false, kBlock},
    .features = kByDots ? kTarget | kDots : kTarget,
    .blocking = {kByteTileRows, kCodeTilePanels* kPanelWidth, 144, 2048},
    .multiply = ByteBlockKernels<kBits, kByDots>::Multiply,
    .convert_activations = kBlock == 16 ? ByteBlockKernels<kBits, kByDots>::RoundBy16
                                        : ByteBlockKernels<kBits, kByDots>::RoundBy32};

constexpr MicroKernel kRows[] = {
    {.name = "float32",
     .format = kFloat32Format,
     .features = kTarget,
     .blocking = kRegisterTiles,
     .multiply = MultiplyFloat32,
     .winograd = &kFloat32Winograd},

#if RT2_BFLOAT16_DOTS
    {.name = "bfloat16 dots",
     .format = kBfloat16Format,
     .features = kTarget | (HWY_ARCH_X86 ? kAvx512Bf16 : kNeonBf16),
     .blocking = kRegisterTiles,
     .multiply = MultiplyBfloat16Dots,
     .convert_activations = NarrowToBfloat16},
#endif
// CPUs with AVX2 have ports to spare for widening in registers.
#if HWY_TARGET != HWY_AVX2
    {.name = "bfloat16 widened once",
     .format = kBfloat16Format,
     .features = kTarget,
     .fewest_rows = 48,
     .blocking = kRegisterTiles,
     .multiply = MultiplyFloat32,
     .widen_weights = WidenBfloat16},
#endif
    {.name = "bfloat16 widened in registers",
     .format = kBfloat16Format,
     .features = kTarget,
     .blocking = kRegisterTiles,
     .multiply = MultiplyBfloat16Weights},

    kWidenedOnce<Encoding::kScaledFloat16>,
    kWidenedInRegisters<Encoding::kScaledFloat16>,
    kWidenedOnce<Encoding::kScaledBfloat16>,
    kWidenedInRegisters<Encoding::kScaledBfloat16>,
    kWidenedOnce<Encoding::kScaledInt8>,
    kWidenedInRegisters<Encoding::kScaledInt8>,
    kWidenedOnce<Encoding::kScaledInt8ToFloat16>,
    kWidenedInRegisters<Encoding::kScaledInt8ToFloat16>,
    kWidenedOnce<Encoding::kScaledInt8ToBfloat16>,
    kWidenedInRegisters<Encoding::kScaledInt8ToBfloat16>,

#if RT2_INT16_PRODUCTS && RT2_INT8_DOTS
    kInt16Blocks<Encoding::kInt16Panels, true>,
    kInt16Blocks<Encoding::kScaledInt8Pairs, true>,
#endif
#if RT2_INT16_PRODUCTS
    kInt16Blocks<Encoding::kInt16Panels, false>,
    kInt16Blocks<Encoding::kScaledInt8Pairs, false>,
#endif
    // After those, these serve only the readers that take float32 panels.
    kWidenedOnce<Encoding::kInt16Panels>,
    kWidenedOnce<Encoding::kScaledInt8Pairs>,
#if !RT2_INT16_PRODUCTS
    kWidenedInRegisters<Encoding::kInt16Panels>,
    kWidenedInRegisters<Encoding::kScaledInt8Pairs>,
#endif

#if RT2_INT16_PRODUCTS && RT2_INT8_DOTS
    {.name = "int16 dots",
     .format = kInt16Format,
     .features = kTarget | kDots,
     .blocking = kRegisterTiles,
     .multiply = MultiplyInt16Dots},
#endif
    {.name = "int16",
     .format = kInt16Format,
     .features = kTarget,
     .blocking = kRegisterTiles,
     .multiply = MultiplyInt16},

#if RT2_INT8_DOTS
    {.name = "int8 dots",
     .format = kInt8Format,
     .features = kTarget | kDots,
     .blocking = kInt8RegisterTiles,
     .multiply = MultiplyInt8Dots,
     .activation_offset = kInt8DotOffset,
     .scales = true,
     .winograd = RT2_INT16_PRODUCTS ? &kInt8DotsWinograd : nullptr},
#endif
#if HWY_ARCH_X86
    // Fewer rows gain less from a hint than its mispredicted branch costs.
    {.name = "int8 by overflow hints",
     .format = kInt8Format,
     .features = kTarget,
     .fewest_rows = 4,
     .blocking = kInt8Passes,
     .multiply = MultiplyInt8Hinted,
     .winograd = &kInt8Winograd},
#endif
    {.name = "int8 widened",
     .format = kInt8Format,
     .features = kTarget,
     .blocking = kInt8Passes,
     .multiply = MultiplyInt8Widened,
     .winograd = &kInt8Winograd},

    kCodesWidenedOnce<2>,
    kCodesWidenedInRegisters<2>,
    kCodesWidenedOnce<4>,
    kCodesWidenedInRegisters<4>,
    kCodesWidenedOnce<8>,
    kCodesWidenedInRegisters<8>,
#if RT2_INT8_DOTS
    kCodesByBytes<2, 16, true>,
    kCodesByBytes<2, 32, true>,
    kCodesByBytes<4, 16, true>,
    kCodesByBytes<4, 32, true>,
    kCodesByBytes<8, 16, true>,
    kCodesByBytes<8, 32, true>,
#endif
    kCodesByBytes<2, 16, false>,
    kCodesByBytes<2, 32, false>,
    kCodesByBytes<4, 16, false>,
    kCodesByBytes<4, 32, false>,
    kCodesByBytes<8, 16, false>,
    kCodesByBytes<8, 32, false>,
};

}  // namespace

constinit const std::span<const MicroKernel> kMicroKernels = kRows;

}  // namespace rt2::RT2_TARGET
