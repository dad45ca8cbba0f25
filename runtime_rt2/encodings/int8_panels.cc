#include "runtime_rt2/encodings/int8_panels.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <utility>
#include <vector>

namespace rt2 {
namespace {

constexpr PanelLayout kLayout = {DataType::kInt8, kInt8LineDepth,
                                 kInt8LineDepth* kInt8LineMultiple};

// Two neighbouring weights share a lane of int16.
constexpr int kLanes = kInt8LineBytes / 2;
// Activations are at most 255, so weights of one sign may add up to this.
constexpr int kGreatestSum = INT16_MAX / UINT8_MAX;

// For each lane of some lines, the sum of the positive weights and that of the negative ones.
class LaneSums {
 public:
  LaneSums() = default;
  explicit LaneSums(const int8_t* line) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const int8_t* pair = line + 2 * lane;
      sums_[lane] = std::max<int16_t>(pair[0], 0) + std::max<int16_t>(pair[1], 0);
      sums_[kLanes + lane] = sums_[lane] - pair[0] - pair[1];
    }
  }

  // The greatest sum if `other` were added.
  int PeakWith(const LaneSums& other) const {
    int16_t peak = 0;
    for (size_t i = 0; i < sums_.size(); ++i)
      peak = std::max<int16_t>(peak, sums_[i] + other.sums_[i]);
    return peak;
  }

  void Add(const LaneSums& other) {
    for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += other.sums_[i];
  }

 private:
  std::array<int16_t, 2 * kLanes> sums_ = {};
};

// First fit, with the heaviest lines first.
void GroupLines(const int8_t* lines, int count, OverflowHint* hints) {
  std::array<LaneSums, kHintWindow> loads;
  std::array<std::pair<int, int>, kHintWindow> left;  // The peak of each line, and its number.
  for (int line = 0; line < count; ++line) {
    loads[line] = LaneSums(lines + line * kInt8LineBytes);
    left[line] = {loads[line].PeakWith({}), line};
  }
  std::sort(left.begin(), left.begin() + count, std::greater());
  std::array<std::vector<OverflowHint>, kLargestHintGroup + 1> by_size;
  while (count > 0) {
    std::array<int, kLargestHintGroup> members = {left[0].second};
    LaneSums load = loads[members[0]];
    const bool safe = left[0].first <= kGreatestSum;
    int size = 1;
    for (int i = 1; i < count; ++i) {
      const int line = left[i].second;
      if (size < kLargestHintGroup && load.PeakWith(loads[line]) <= kGreatestSum) {
        load.Add(loads[line]);
        members[size++] = line;
      } else {
        left[i - size] = left[i];
      }
    }
    const int stated = safe ? size : 0;
    for (int i = 0; i < size; ++i) by_size[stated].push_back(OverflowHint::Of(members[i], stated));
    count -= size;
  }
  // In this order the branch on the size is easier to predict.
  for (const std::vector<OverflowHint>& equals : by_size)
    hints = std::ranges::copy(equals, hints).out;
}

// The byte of the source that stands for 0. An exclusive or with it gives the int8.
uint8_t ZeroOf(const MatrixSource& source) { return source.dtype == DataType::kUint8 ? 0x80 : 0; }

bool Holds(DataType dtype) { return dtype == DataType::kInt8; }

int64_t Bytes(DataType /*dtype*/, const MatrixShape& shape) {
  return StoredElements(kLayout, shape) / kInt8LineBytes * (kInt8LineBytes + 1);
}

void Pack(const MatrixSource& source, const MatrixShape& shape, std::byte* to) {
  auto* panels = reinterpret_cast<int8_t*>(to);
  const uint8_t zero = ZeroOf(source);
  EncodePanels<kLayout>(source, shape, zero, panels,
                        [zero](uint8_t byte) { return static_cast<int8_t>(byte ^ zero); });
  auto* hints = const_cast<OverflowHint*>(OverflowHints(panels, shape));
  const int64_t used = DivideUp(shape.depth, kInt8LineDepth);
  for (int64_t panel = 0; panel < shape.count * PanelCount(shape.columns); ++panel) {
    for (int64_t line = 0; line < used; line += kHintWindow) {
      const int64_t first = panel * Int8LineCount(shape.depth) + line;
      GroupLines(panels + first * kInt8LineBytes, std::min<int64_t>(kHintWindow, used - line),
                 hints + first);
    }
  }
}

void Unpack(const std::byte* from, DataType /*dtype*/, const MatrixShape& shape,
            const MatrixBlock& block, const Tile& to) {
  DecodePanels<kLayout>(from, shape, block, to,
                        [](std::byte element, int64_t /*column*/) { return element; });
}

}  // namespace

extern const Codec kInt8PanelsCodec = {"int8_panels", Holds, kLayout, Bytes, Pack, Unpack};

void ComputeColumnSums(const MatrixSource& source, const MatrixShape& shape,
                       std::span<const int64_t> zeros, std::span<const int64_t> offsets,
                       int32_t* sums) {
  const int64_t columns = shape.count * shape.columns;
  std::vector<int64_t> totals(columns), magnitudes(columns);
  const uint8_t zero = ZeroOf(source);
  ReadPanelBlocks(source, shape, zero, [&](const MatrixBlock& block, const uint8_t* from) {
    constexpr int64_t kRowsInInt16 = INT16_MAX / 128;
    const int64_t first = block.matrix * shape.columns + block.columns.begin;
    for (int64_t left = block.rows.size(); left > 0; left -= kRowsInInt16) {
      std::array<int16_t, kPanelWidth> total = {}, magnitude = {};
      for (int64_t row = 0; row < std::min(left, kRowsInInt16); ++row, from += kPanelWidth) {
        for (int64_t i = 0; i < kPanelWidth; ++i) {
          const auto value = static_cast<int8_t>(from[i] ^ zero);
          total[i] += value;
          magnitude[i] += std::abs(value);
        }
      }
      for (int64_t i = 0; i < block.columns.size(); ++i) {
        totals[first + i] += total[i];
        magnitudes[first + i] += magnitude[i];
      }
    }
  });
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t centred = totals[column] - (zeros.empty() ? 0 : zeros[column] * shape.depth);
    sums[kCentredSum * columns + column] = static_cast<int32_t>(centred);
    sums[kSumOffset * columns + column] = offsets.empty() ? 0 : offsets[column];
    sums[kMagnitudeSum * columns + column] = std::min<int64_t>(magnitudes[column], INT32_MAX);
  }
}

}  // namespace rt2
