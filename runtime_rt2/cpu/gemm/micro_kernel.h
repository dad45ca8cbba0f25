// The table of micro-kernels, which docs/kernels.md explains. Its rows are in
// kernels/table.simd.cc.
//
// A micro-kernel multiplies one block, on one thread, and neither allocates nor checks. Blocking,
// threads and packing belong to its caller.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/encodings/encoding.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

struct BlockScaling;
struct WinogradKernels;

// c = fused(a b), for activations `a` and weights `b`.
//
// Rows of `a` can be read to the end of a 32-bit word. In a quantised product `c` and the bias have
// room for whole panels, and there is neither an addend nor a clamp.
struct GemmBlock {
  ConstAnyRows a;
  AnyPanels b;
  AnyPanels b_trailer;  // What the encoding keeps for each panel after the last of them.
  AnyRows c;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  FusedEpilogue fused;
  AnyPanels upcoming;  // The weights that the caller needs next, if it knows. They are prefetched.
  // If given, the sums go there and not to `c`. Only for a kernel that `scales`.
  const ScaledOutput* scaled = nullptr;
  // For block-quantised weights: the scaling of the whole matrix, and where in it `b` begins.
  const BlockScaling* b_scaling = nullptr;
  int64_t b_row = 0;
  int64_t b_column = 0;
};

struct NumberFormat {
  DataType activations;  // Each int32 is a pair of int16.
  Encoding weights;
  DataType accumulators;
  // Of the steps, in a profile.
  std::string_view matmul_name;
  std::string_view conv_name;
  // The time of a multiply-add, where that of float32 is 1. It decides when threads pay.
  double cost = 1;
  // Whether the activations are multiplied as rounded rows: see encodings/int16_blocks.h.
  bool rounds_rows = false;
  // If not 0, they are rounded to int8, with a scale for so many: see block_scaling.h.
  int64_t byte_block = 0;

  // Such accumulators are not yet of the output's kind, so they lie in scratch memory.
  bool quantized() const { return activations == DataType::kUint8; }
};

struct Blocking {
  // What the micro-kernel takes in one pass over the depth. A thread gets no less.
  int64_t tile_rows;
  int64_t tile_columns;  // A multiple of kPanelWidth.
  // So many activations stay in the L2 cache while the panels pass by.
  int64_t block_rows;
  int64_t block_depth;
};

struct MicroKernel {
  std::string_view name;
  NumberFormat format;
  CpuFeatures features;
  int64_t fewest_rows = 0;  // Of the products that it is chosen for.
  Blocking blocking;
  void (*multiply)(const GemmBlock& block);
  // `multiply` subtracts this from each quantised activation.
  int32_t activation_offset = 0;
  bool scales = false;  // Whether it can scale quantised sums while they are in registers.

  // The rest is optional.
  // Turns a block of activations into what `multiply` reads, which is no wider. Each row of `to`
  // has room for whole cache lines.
  void (*convert_activations)(ConstAnyRows a, int64_t rows, int64_t depth, AnyRows to) = nullptr;
  // Turns block.b into the float32 panels that `multiply` reads, with a row of `to` for each.
  // To hide that work it may also multiply the first rows, and it returns how many.
  int64_t (*widen_weights)(const GemmBlock& block, Rows to) = nullptr;
  // Transforms with which a 3x3 convolution may be quicker.
  const WinogradKernels* winograd = nullptr;

  bool rounds() const { return format.rounds_rows; }
};

// The rows of all vector targets that are compiled in, best first.
std::span<const MicroKernel* const> MicroKernels();

// The first row for such operands that this CPU allows. Throws Error(kUnsupported) if there is
// none.
const MicroKernel& SelectMicroKernel(DataType activations, Encoding weights, int64_t rows = 0,
                                     int64_t byte_block = 0);
// The `widen_weights` of the first such row that has one, or null.
decltype(MicroKernel::widen_weights) SelectWidening(Encoding weights);

RT2_DECLARE_PER_TARGET(std::span<const MicroKernel>, kMicroKernels)

}  // namespace rt2
