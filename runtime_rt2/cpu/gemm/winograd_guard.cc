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

void WinogradGuard::MeasurePatches(const WinogradTile& first, int64_t tiles) {
  const WindowAxis& height = window_.height();
  const WindowAxis& width = window_.width();
  const Range inside = CellsInside(width, first.left, (tiles - 1) * kWinogradTile + kWinogradPatch);
  const auto* x = reinterpret_cast<const float*>(image_.data);
  energies_ = {};
  for (int i = 0; i < kWinogradPatch; ++i) {
    const int64_t row = height.InputAt(first.top, i);
    if (!height.Holds(row) || inside.size() <= 0) continue;
    const float* line = x + first.image * window_.image_stride + row * height.input_stride +
                        width.InputAt(first.left, inside.begin) * width.input_stride;
    transforms_.measure({line, width.dilation * width.input_stride}, inside.size(),
                        window_.channels, &energies_[i][inside.begin]);
  }
}

// Of the tile that begins there in `energies_`. Its loops along a row become vector code.
TileRows WinogradGuard::DirectRows(int64_t left, int64_t columns) const {
  float triples[kWinogradPatch][kWinogradTile];
  float patch = 0;
  for (int i = 0; i < kWinogradPatch; ++i) {
    const float* line = &energies_[i][left];
    for (int j = 0; j < kWinogradTile; ++j) triples[i][j] = line[j] + line[j + 1] + line[j + 2];
    patch += triples[i][0] + triples[i][kWinogradTile - 1];
  }
  if (patch == 0) return {};
  // NaN and infinity stay, and no window exceeds them.
  const float least = patch / kMostEnergyRatio + kLeastEnergy;
  int weak[kWinogradTile] = {};  // For each column, a bit for each row.
  for (int i = 0; i < kWinogradTile; ++i) {
    const int bit = 1 << i;
    for (int j = 0; j < kWinogradTile; ++j)
      weak[j] |= triples[i][j] + triples[i + 1][j] + triples[i + 2][j] > least ? 0 : bit;
  }
  TileRows direct;
  for (int64_t j = 0; j < columns; ++j) direct |= weak[j];
  return direct;
}

void WinogradGuard::FindDirectRows(const WinogradTile& first, std::span<TileRows> direct) {
  if (transforms_.measure == nullptr) {
    std::ranges::fill(direct, TileRows());
    return;
  }
  MeasurePatches(first, std::ssize(direct));
  const WindowAxis& width = window_.width();
  const int64_t outputs = DivideUp(width.outputs - first.left, width.dilation);
  for (int64_t index = 0, left = 0; index < std::ssize(direct); ++index, left += kWinogradTile)
    direct[index] = DirectRows(left, std::min<int64_t>(kWinogradTile, outputs - left));
}

}  // namespace rt2
