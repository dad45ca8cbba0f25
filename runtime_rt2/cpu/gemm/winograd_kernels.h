// What a number format supplies for Winograd's F(4x4, 3x3), in which a patch of 6x6 pixels gives a
// tile of 4x4 through 36 products, one at each point. A row of the micro-kernel table names it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "runtime_rt2/cpu/gemm/micro_kernel.h"

namespace rt2 {

inline constexpr int kWinogradTile = 4;
inline constexpr int kWinogradPatch = 6;
inline constexpr int kWinogradPoints = kWinogradPatch * kWinogradPatch;
// The input channels that are transformed together.
inline constexpr int64_t kWinogradChunk = 64;
// With fewer, the compiler does not look for filters that need direct sums.
inline constexpr int64_t kFewestWinogradChannels = kPanelWidth;
// No product has fewer rows.
inline constexpr int kFewestWinogradTiles = 4;

// How one panel of a filter is rounded at one point, for 16-bit products.
struct alignas(kCacheLine) WinogradPointScale {
  std::array<float, kPanelWidth> scales;  // The trailer of the point's panel.
  std::array<float, kPanelWidth> inverse_steps;
};
using WinogradPointScales = std::array<WinogradPointScale, kWinogradPoints>;

// The stored filter that is needed after this one.
struct WinogradPrefetch {
  AnyPanels first_tap;
  int64_t tap_stride = 0;
  int64_t step = 0;  // Half the bytes of one channel in a panel.
};

// The filter for one chunk of channels, and for the columns of one product.
struct WinogradFilter {
  AnyPanels first_tap;
  int64_t tap_stride = 0;  // In bytes.
  AnyRows buffers;         // Each has room for the panels of one point.
  AnyPanels trailer;
  const WinogradPointScales* point_scales = nullptr;  // For each panel, from `measure_filter`.
  // For a transform that also multiplies: the bytes from one point to the next, in `a` and in `c`.
  int64_t input_stride = 0;
  int64_t output_stride = 0;
  WinogradPrefetch next;
};

struct WinogradPatch {
  std::array<const std::byte*, kWinogradPoints> pixels = {};
  int64_t next = 0;  // The bytes from those to the pixels of the next patch, to prefetch.
};

// The part of a tile that lies inside the image. A row of `c` or of the addend is a pixel.
struct WinogradOutput {
  ConstAnyRows points;  // One row for each.
  int64_t columns = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t line_pixels = 0;  // From one line of the tile to the next, in `c`.
  int64_t addend_line_pixels = 0;
  FusedEpilogue fused;
  AnyRows c;         // In a quantised product, there is room for the whole tile.
  int64_t next = 0;  // The pixels from there to the next tile, to prefetch.
};

// In multiply-adds of the direct way.
struct WinogradCosts {
  double product;  // A multiply-add at a point.
  double filter;   // The transform of nine weights.
  double tile;     // The transform of one channel of a tile, in or out.
  double im2col;   // What the direct way spends on gathering one cell.
};

struct WinogradKernels {
  std::string_view conv_name;  // In a profile.
  // The activations and the weights of the products at the points.
  DataType points;
  Encoding filter_points = Encoding::kPanels;
  int64_t channels_per_element;
  int64_t input_unit;  // The count of channels must be a multiple of it.
  // Enough to make the filter's transform a small share, and few enough to stay in the L2 cache.
  int64_t block_tiles;
  int64_t filter_buffers;
  WinogradCosts costs;

  // Whether the results would be as good as direct sums, as far as the weights tell. It is absent
  // where they are constants, of which the compiler has judged the same.
  bool (*suits)(std::span<const std::byte> filter, int64_t outputs,
                const Epilogue& epilogue) = nullptr;
  // For WinogradGuard, and absent if the transforms are exact: the sum of the squares of each
  // pixel's channels. Only a pixel of zeros gives 0.
  void (*measure)(ConstRows pixels, int64_t count, int64_t channels, float* energies);
  // If the filter's points are rounded: finds their scales, for one panel and all its channels.
  void (*measure_filter)(const WinogradFilter& filter, int64_t channels,
                         WinogradPointScales& scales) = nullptr;
  // For one chunk of channels. It writes a row for each point.
  void (*transform_input)(const WinogradPatch& patch, int64_t channels, AnyRows points);
  // Sets product.b for one point. They come in order. To hide the wait for the filter it may also
  // multiply the first rows, and it returns how many.
  int64_t (*transform_filter)(const WinogradFilter& filter, int point, GemmBlock& product);
  // False if a sum is not finite.
  bool (*transform_output)(const WinogradOutput& tile);
};

}  // namespace rt2
