// Finds the outputs for which Winograd's algorithm would be too inexact.
//
// Its transforms mix all pixels of a patch, so the error of each output follows the Euclidean norm
// of the whole patch. That of a direct sum follows the norm of the output's own window. The one is
// as good as the other only while the two norms are near.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cpu/gemm/im2col.h"
#include "runtime_rt2/cpu/gemm/winograd_kernels.h"

namespace rt2 {

// Where a tile begins in the output.
struct WinogradTile {
  int64_t image = 0;
  int64_t top = 0;
  int64_t left = 0;

  bool operator==(const WinogradTile&) const = default;
};

using TileRows = std::bitset<kWinogradTile>;

class WinogradGuard {
 public:
  WinogradGuard(const Window& window, const ImageGroup& image, const WinogradKernels& transforms)
      : window_(window), image_(image), transforms_(transforms) {}

  // The rows of a tile that must be summed directly: none if the transforms are exact, and
  // otherwise all if its patch holds NaN or infinity. It is quickest from left to right.
  TileRows DirectRows(const WinogradTile& tile);

 private:
  void MeasurePatch(const WinogradTile& tile);

  const Window& window_;
  ImageGroup image_;
  const WinogradKernels& transforms_;
  WinogradTile next_ = {.image = -1};  // The one whose patch overlaps that last measured.
  std::array<std::array<float, kWinogradPatch>, kWinogradPatch> energies_ = {};  // Squared norms.
};

}  // namespace rt2
