#include "runtime_rt2/kernels/fold.h"

#include <algorithm>
#include <cmath>

#include "runtime_rt2/kernels/math-inl.h"
#include "runtime_rt2/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(D()));
// A float32 sum takes at most this many terms before it moves to a double, to bound its error.
constexpr int64_t kTermsPerLane = 128;

struct Adding {
  static constexpr float kIdentity = 0;
  static HWY_INLINE V Combine(V a, V b) { return hn::Add(a, b); }
  static double Combine(double a, double b) { return a + b; }
};
struct Maximising {
  static constexpr float kIdentity = -INFINITY;
  static HWY_INLINE V Combine(V a, V b) { return Maximum(a, b); }
  static double Combine(double a, double b) { return Larger(a, b); }
};
struct Minimising {
  static constexpr float kIdentity = INFINITY;
  static HWY_INLINE V Combine(V a, V b) { return Minimum(a, b); }
  static double Combine(double a, double b) { return Smaller(a, b); }
};

// Combines `count` vectors that are `step` bytes apart, in four chains to hide the latency.
template <class Rule>
HWY_INLINE void FoldVectors(const std::byte* first, int64_t step, int64_t count, float* lanes) {
  const D d;
  const auto load = [=](int64_t i) HWY_ATTR {
    return hn::LoadU(d, reinterpret_cast<const float*>(first + i * step));
  };
  V a = hn::Set(d, Rule::kIdentity), b = a, c = a, e = a;
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    a = Rule::Combine(a, load(i));
    b = Rule::Combine(b, load(i + 1));
    c = Rule::Combine(c, load(i + 2));
    e = Rule::Combine(e, load(i + 3));
  }
  for (; i < count; ++i) a = Rule::Combine(a, load(i));
  hn::StoreU(Rule::Combine(Rule::Combine(a, b), Rule::Combine(c, e)), d, lanes);
}

template <class Rule>
double FoldContiguous(const float* row, int64_t columns, double total) {
  const int64_t vectors = columns / kLanes;
  for (int64_t first = 0; first < vectors; first += kTermsPerLane) {
    float lanes[kLanes];
    FoldVectors<Rule>(reinterpret_cast<const std::byte*>(row + first * kLanes), sizeof lanes,
                      std::min(kTermsPerLane, vectors - first), lanes);
    for (const float lane : lanes) total = Rule::Combine(total, lane);
  }
  for (int64_t i = vectors * kLanes; i < columns; ++i) total = Rule::Combine(total, row[i]);
  return total;
}

template <class Rule>
int64_t FoldRowsBy(Tile tile, int64_t rows, int64_t columns, double* totals) {
  if (tile.column_step == sizeof(float) && columns > 1) {
    for (int64_t row = 0; row < rows; ++row) {
      const auto* values = reinterpret_cast<const float*>(tile.at(row, 0));
      totals[row] = FoldContiguous<Rule>(values, columns, totals[row]);
    }
    return rows;
  }
  if (tile.row_step != sizeof(float)) return 0;
  const int64_t even_rows = rows / kLanes * kLanes;
  for (int64_t column = 0; column < columns; column += kTermsPerLane) {
    for (int64_t row = 0; row < even_rows; row += kLanes) {
      float lanes[kLanes];
      FoldVectors<Rule>(tile.at(row, column), tile.column_step,
                        std::min(kTermsPerLane, columns - column), lanes);
      for (int64_t i = 0; i < kLanes; ++i)
        totals[row + i] = Rule::Combine(totals[row + i], lanes[i]);
    }
  }
  return even_rows;
}

int64_t FoldRows(fb::ReduceOp op, Tile tile, int64_t rows, int64_t columns, double* totals) {
  if (op == fb::ReduceOp::Sum) return FoldRowsBy<Adding>(tile, rows, columns, totals);
  if (op == fb::ReduceOp::Max) return FoldRowsBy<Maximising>(tile, rows, columns, totals);
  if (op == fb::ReduceOp::Min) return FoldRowsBy<Minimising>(tile, rows, columns, totals);
  return 0;
}

}  // namespace

const FoldKernels kFoldKernels = {.fold_rows = FoldRows};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
