#include "runtime_rt2/cpu/gemm/winograd_guard.h"

#include <algorithm>

namespace rt2 {
namespace {

// How many times the energy of a window that of its patch may be. It is 4 where all pixels are
// alike, so this allows under 6 times the usual error.
constexpr float kMostEnergyRatio = 128;
// Near this, squares underflow, and an energy says little.
constexpr float kLeastEnergy = 0x1p-100F;

}  // namespace

void WinogradGuard::MeasurePatch(const WinogradTile& tile) {
  const WindowAxis& height = window_.height();
  const WindowAxis& width = window_.width();
  const int64_t known = tile == next_ ? kWinogradPatch - kWinogradTile : 0;
  const int64_t left = tile.left - width.pad;
  const Range inside = {std::max(known, -left),
                        std::min<int64_t>(kWinogradPatch, width.inputs - left)};
  const auto* x = reinterpret_cast<const float*>(image_.data);
  for (int i = 0; i < kWinogradPatch; ++i) {
    auto& line = energies_[i];
    line = {known > 0 ? line[kWinogradTile] : 0, known > 0 ? line[kWinogradTile + 1] : 0};
    const int64_t row = tile.top - height.pad + i;
    if (!height.Holds(row) || inside.size() <= 0) continue;
    const float* first = x + tile.image * window_.image_stride + row * height.input_stride +
                         (left + inside.begin) * width.input_stride;
    transforms_.measure({first, width.input_stride}, inside.size(), window_.channels,
                        &line[inside.begin]);
  }
  next_ = {tile.image, tile.top, tile.left + kWinogradTile};
}

TileRows WinogradGuard::DirectRows(const WinogradTile& tile) {
  if (transforms_.measure == nullptr) return {};
  MeasurePatch(tile);
  float triples[kWinogradPatch][kWinogradTile];
  float patch = 0;
  for (int i = 0; i < kWinogradPatch; ++i) {
    const auto& line = energies_[i];
    for (int j = 0; j < kWinogradTile; ++j) triples[i][j] = line[j] + line[j + 1] + line[j + 2];
    patch += triples[i][0] + triples[i][kWinogradTile - 1];
  }
  TileRows direct;
  if (patch == 0) return direct;
  // NaN and infinity stay, and no window exceeds them.
  const float least = patch / kMostEnergyRatio + kLeastEnergy;
  const int64_t columns = std::min<int64_t>(kWinogradTile, window_.width().outputs - tile.left);
  for (int i = 0; i < kWinogradTile; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      if (!(triples[i][j] + triples[i + 1][j] + triples[i + 2][j] > least)) direct.set(i);
    }
  }
  return direct;
}

}  // namespace rt2
