// Cuts the output of a convolution into Winograd's tiles. The pixels of a tile, and those of its
// patch, lie as far apart as the filter's taps do.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/gemm/winograd_kernels.h"

namespace rt2 {

struct WinogradTile {
  // Where it begins in the output.
  int64_t image = 0;
  int64_t top = 0;
  int64_t left = 0;
  // Its pixels that lie inside. With a dilation there may be none.
  int64_t height = 0;
  int64_t width = 0;
  int64_t neighbours = 0;  // The tiles, from this on, whose patches overlap from left to right.
};

// For a window whose height and width have one dilation.
class WinogradTiles {
 public:
  WinogradTiles() = default;
  explicit WinogradTiles(const Window& window)
      : images_(window.images), down_(window.height()), across_(window.width()) {}

  int64_t size() const { return images_ * down_.tiles * across_.tiles; }

  WinogradTile operator[](int64_t index) const {
    const int64_t line = index / across_.tiles;
    const Span rows = down_.At(line % down_.tiles);
    const Span columns = across_.At(index % across_.tiles);
    return {line / down_.tiles, rows.first, columns.first, rows.size, columns.size, columns.rest};
  }

 private:
  struct Span {
    int64_t first;
    int64_t size;
    int64_t rest;
  };

  // The outputs that are a dilation apart make up one phase.
  struct Axis {
    Axis() = default;
    explicit Axis(const WindowAxis& axis)
        : outputs(axis.outputs),
          dilation(axis.dilation),
          phase_tiles(DivideUp(outputs, kWinogradTile * dilation)),
          tiles(std::min(dilation, outputs) * phase_tiles) {}

    Span At(int64_t index) const {
      if (dilation == 1) {  // It saves the divisions.
        const int64_t first = index * kWinogradTile;
        return {first, std::min<int64_t>(kWinogradTile, outputs - first), tiles - index};
      }
      const int64_t within = index % phase_tiles;
      const int64_t first = index / phase_tiles + within * kWinogradTile * dilation;
      const int64_t size = DivideUp(std::max<int64_t>(outputs - first, 0), dilation);
      return {first, std::min<int64_t>(kWinogradTile, size), phase_tiles - within};
    }

    int64_t outputs = 0;
    int64_t dilation = 1;
    int64_t phase_tiles = 0;
    int64_t tiles = 0;
  };

  int64_t images_ = 0;
  Axis down_;
  Axis across_;
};

// Of so many cells under the taps of that output and beyond, those that lie inside the input.
inline Range CellsInside(WindowAxis axis, int64_t output, int64_t count) {
  axis.kernel = count;
  return axis.TapsInside(output);
}

}  // namespace rt2
