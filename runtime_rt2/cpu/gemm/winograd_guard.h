// Finds the outputs for which Winograd's algorithm would be too inexact.
//
// Its transforms mix all pixels of a patch, so the error of each output follows the Euclidean norm
// of the whole patch. That of a direct sum follows the norm of the output's own window. The one is
// as good as the other only while the two norms are near.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <span>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/gemm/im2col.h"
#include "runtime_rt2/cpu/gemm/winograd_kernels.h"
#include "runtime_rt2/cpu/gemm/winograd_tiles.h"

namespace rt2 {

using TileRows = std::bitset<kWinogradTile>;

class WinogradGuard {
 public:
  WinogradGuard(const Window& window, const ImageGroup& image, const WinogradKernels& transforms)
      : window_(window), image_(image), transforms_(transforms) {}

  // So many tiles can be judged together. Their patches are 62 pixels wide.
  static constexpr int64_t kMostTiles = 15;

  // For neighbouring tiles of one line, the rows that must be summed directly: none if the
  // transforms are exact, and otherwise all if the patch holds NaN or infinity.
  void FindDirectRows(const WinogradTile& first, std::span<TileRows> direct);

 private:
  void MeasurePatches(const WinogradTile& first, int64_t tiles);
  TileRows DirectRows(int64_t left, int64_t columns) const;

  const Window& window_;
  ImageGroup image_;
  const WinogradKernels& transforms_;
  // Squared norms.
  std::array<std::array<float, (kMostTiles + 1) * kWinogradTile>, kWinogradPatch> energies_ = {};
};

}  // namespace rt2
