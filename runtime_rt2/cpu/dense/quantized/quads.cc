#include "runtime_rt2/cpu/dense/quantized/quads.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

namespace rt2 {
namespace {

// Two neighbouring weights share a lane of int16.
constexpr int kLanes = kQuadBytes / 2;
// Activations are at most 255, so weights of one sign may add up to this.
constexpr int kGreatestSum = INT16_MAX / UINT8_MAX;

// For each lane of some quads, the sum of the positive weights and that of the negative ones.
class Load {
 public:
  Load() = default;
  explicit Load(const int8_t* quad) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const int8_t* pair = quad + 2 * lane;
      sums_[lane] = std::max<int16_t>(pair[0], 0) + std::max<int16_t>(pair[1], 0);
      sums_[kLanes + lane] = sums_[lane] - pair[0] - pair[1];
    }
  }

  // The greatest sum if `other` were added.
  int PeakWith(const Load& other) const {
    int16_t peak = 0;
    for (size_t i = 0; i < sums_.size(); ++i)
      peak = std::max<int16_t>(peak, sums_[i] + other.sums_[i]);
    return peak;
  }

  void Add(const Load& other) {
    for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += other.sums_[i];
  }

 private:
  std::array<int16_t, 2 * kLanes> sums_ = {};
};

// First fit, with the heaviest quads first.
void PlanWindow(const int8_t* quads, int count, RunMember* runs) {
  std::array<Load, kRunWindow> loads;
  std::array<std::pair<int, int>, kRunWindow> left;  // The peak of each quad, and its number.
  for (int quad = 0; quad < count; ++quad) {
    loads[quad] = Load(quads + quad * kQuadBytes);
    left[quad] = {loads[quad].PeakWith({}), quad};
  }
  std::sort(left.begin(), left.begin() + count, std::greater());
  std::array<std::vector<RunMember>, kLongestRun + 1> by_length;
  while (count > 0) {
    std::array<int, kLongestRun> members = {left[0].second};
    Load load = loads[members[0]];
    const bool safe = left[0].first <= kGreatestSum;
    int length = 1;
    for (int i = 1; i < count; ++i) {
      const int quad = left[i].second;
      if (length < kLongestRun && load.PeakWith(loads[quad]) <= kGreatestSum) {
        load.Add(loads[quad]);
        members[length++] = quad;
      } else {
        left[i - length] = left[i];
      }
    }
    const int stated = safe ? length : 0;
    for (int i = 0; i < length; ++i) by_length[stated].push_back(RunMember::Of(members[i], stated));
    count -= length;
  }
  // In this order the branch on the length is easier to predict.
  for (const std::vector<RunMember>& equals : by_length) runs = std::ranges::copy(equals, runs).out;
}

}  // namespace

void PackColumn(const int8_t* weights, int64_t depth, int64_t column, int8_t* quads) {
  quads += column / kPanelWidth * QuadCount(depth) * kQuadBytes + column % kPanelWidth * kQuadDepth;
  for (; depth >= kQuadDepth; depth -= kQuadDepth, weights += kQuadDepth, quads += kQuadBytes)
    std::memcpy(quads, weights, kQuadDepth);
  std::copy_n(weights, depth, quads);
}

void PlanRuns(const int8_t* panel, int64_t depth, RunMember* runs) {
  const int64_t quads = DivideUp(depth, kQuadDepth);
  for (int64_t first = 0; first < quads; first += kRunWindow)
    PlanWindow(panel + first * kQuadBytes, std::min<int64_t>(kRunWindow, quads - first),
               runs + first);
}

}  // namespace rt2
