#include "runtime_rt2/cpu/general/fold.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>

#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
// A float32 sum takes at most this many terms before it moves to a double, to bound its error.
constexpr int64_t kTermsPerLane = 64;
constexpr int64_t kChains = 4;
constexpr int64_t kFloat = sizeof(float);

struct Adding {
  static constexpr float kIdentity = 0;
  static HWY_INLINE V Combine(V a, V b) { return hn::Add(a, b); }
  static HWY_INLINE V Across(V v) { return hn::SumOfLanes(D(), v); }
  template <std::floating_point T>
  static T Combine(T a, T b) {
    return a + b;
  }
};
struct Maximising {
  static constexpr float kIdentity = -INFINITY;
  static HWY_INLINE V Combine(V a, V b) { return Maximum(a, b); }
  static HWY_INLINE V Across(V v) { return hn::MaxOfLanes(D(), v); }
  template <std::floating_point T>
  static T Combine(T a, T b) {
    return Larger(a, b);
  }
};
struct Minimising {
  static constexpr float kIdentity = INFINITY;
  static HWY_INLINE V Combine(V a, V b) { return Minimum(a, b); }
  static HWY_INLINE V Across(V v) { return hn::MinOfLanes(D(), v); }
  template <std::floating_point T>
  static T Combine(T a, T b) {
    return Smaller(a, b);
  }
};

HWY_INLINE V LoadAt(const std::byte* address) {
  return hn::LoadU(D(), reinterpret_cast<const float*>(address));
}

// Four independent chains hide the latency. Chain c takes `count` vectors, from first + c * gap on.
template <class Rule>
HWY_INLINE void FoldChains(const std::byte* first, int64_t gap, int64_t step, int64_t count,
                           V (&chains)[kChains]) {
  HWY_UNROLL(4)
  for (V& chain : chains) chain = hn::Set(D(), Rule::kIdentity);
  for (int64_t i = 0; i < count; ++i) {
    HWY_UNROLL(4)
    for (int64_t c = 0; c < kChains; ++c)
      chains[c] = Rule::Combine(chains[c], LoadAt(first + i * step + c * gap));
  }
}

// `count` floats, of which there is at least a vector's worth before the end.
template <class Rule>
HWY_INLINE float FoldRun(const std::byte* first, int64_t count) {
  V chains[kChains];
  FoldChains<Rule>(first, sizeof(V), sizeof chains, count / (kChains * kLanes), chains);
  V total = Rule::Combine(Rule::Combine(chains[0], chains[1]), Rule::Combine(chains[2], chains[3]));
  int64_t done = count / (kChains * kLanes) * (kChains * kLanes);
  for (; done + kLanes <= count; done += kLanes)
    total = Rule::Combine(total, LoadAt(first + done * kFloat));
  // The last vector ends with the run, and its lanes that were taken already are blanked.
  const V last =
      hn::IfThenElse(hn::FirstN(D(), done + kLanes - count), hn::Set(D(), Rule::kIdentity),
                     LoadAt(first + (count - kLanes) * kFloat));
  total = Rule::Combine(total, last);
  return hn::AllTrue(D(), hn::Eq(total, total)) ? hn::GetLane(Rule::Across(total)) : NAN;
}

template <class Rule>
void FoldContiguousRows(Tile tile, int64_t rows, int64_t columns, double* totals) {
  constexpr int64_t kRun = kTermsPerLane * kLanes;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; column += kRun) {
      const double run = FoldRun<Rule>(tile.at(row, column), std::min(kRun, columns - column));
      totals[row] = Rule::Combine(totals[row], run);
    }
  }
}

// Each lane has a row. The rows that fill no vector take the very steps of a lane, so that equal
// rows have equal totals.
template <class Rule>
void FoldInterleavedRows(Tile tile, int64_t rows, int64_t columns, double* totals) {
  for (int64_t column = 0; column < columns; column += kTermsPerLane) {
    const int64_t count = std::min(kTermsPerLane, columns - column);
    int64_t row = 0;
    while (row + kLanes <= rows) {
      const int64_t vectors = rows - row >= kChains * kLanes ? kChains : 1;
      V chains[kChains];
      FoldChains<Rule>(tile.at(row, column), vectors > 1 ? sizeof(V) : 0, tile.column_step, count,
                       chains);
      float lanes[kChains * kLanes];
      HWY_UNROLL(4)
      for (int64_t c = 0; c < kChains; ++c) hn::StoreU(chains[c], D(), lanes + c * kLanes);
      for (int64_t i = 0; i < vectors * kLanes; ++i, ++row)
        totals[row] = Rule::Combine(totals[row], double{lanes[i]});
    }
    for (; row < rows; ++row) {
      float lane = Rule::kIdentity;
      for (int64_t i = 0; i < count; ++i)
        lane = Rule::Combine(lane, ValueAt<float>(tile.at(row, column + i)));
      totals[row] = Rule::Combine(totals[row], double{lane});
    }
  }
}

template <class Rule>
bool FoldRowsBy(Tile tile, int64_t rows, int64_t columns, double* totals) {
  if (tile.column_step == kFloat && columns >= kLanes) {
    FoldContiguousRows<Rule>(tile, rows, columns, totals);
    return true;
  }
  if (tile.row_step != kFloat) return false;
  FoldInterleavedRows<Rule>(tile, rows, columns, totals);
  return true;
}

bool FoldRows(fb::ReduceOp op, Tile tile, int64_t rows, int64_t columns, double* totals) {
  if (op == fb::ReduceOp::Sum) return FoldRowsBy<Adding>(tile, rows, columns, totals);
  if (op == fb::ReduceOp::Max) return FoldRowsBy<Maximising>(tile, rows, columns, totals);
  if (op == fb::ReduceOp::Min) return FoldRowsBy<Minimising>(tile, rows, columns, totals);
  return false;
}

int64_t CumulateRows(Tile x, Tile y, int64_t rows, int64_t columns, double* totals) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  constexpr int64_t kStep = kLanes / 2;
  const int64_t even_rows = rows / kStep * kStep;
  for (int64_t column = 0; column < columns; ++column) {
    const auto* from = reinterpret_cast<const float*>(x.at(0, column));
    auto* to = reinterpret_cast<float*>(y.at(0, column));
    for (int64_t row = 0; row < even_rows; row += kStep) {
      const auto total = hn::Add(hn::LoadU(wide, totals + row),
                                 hn::PromoteTo(wide, hn::LoadU(narrow, from + row)));
      hn::StoreU(total, wide, totals + row);
      hn::StoreU(hn::DemoteTo(narrow, total), narrow, to + row);
    }
  }
  return even_rows;
}

int64_t LocateInRows(Tile x, int64_t rows, int32_t columns, const float* wanted, int32_t* found) {
  const hn::RebindToSigned<D> ints;
  const int64_t even_rows = rows / kLanes * kLanes;
  std::fill_n(found, even_rows, 0);
  for (int32_t column = 0; column < columns; ++column) {
    const auto here = hn::Set(ints, column);
    const std::byte* values = x.at(0, column);
    for (int64_t row = 0; row < even_rows; row += kLanes) {
      const V value = LoadAt(values + row * kFloat);
      const auto other =
          hn::AndNot(hn::Eq(value, hn::LoadU(D(), wanted + row)), hn::Eq(value, value));
      hn::StoreU(hn::IfThenElse(hn::RebindMask(ints, other), hn::LoadU(ints, found + row), here),
                 ints, found + row);
    }
  }
  return even_rows;
}

int64_t CountBelow(const float* x, int64_t count, float sign, float bound) {
  int64_t done = 0;
  for (; done + kLanes <= count; done += kLanes) {
    const auto below =
        hn::Lt(hn::Mul(hn::LoadU(D(), x + done), hn::Set(D(), sign)), hn::Set(D(), bound));
    if (!hn::AllTrue(D(), below)) return done + hn::FindFirstTrue(D(), hn::Not(below));
  }
  while (done < count && sign * x[done] < bound) ++done;
  return done;
}

void AddToRows(Tile x, Tile y, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const auto* terms = reinterpret_cast<const float*>(x.at(row, 0));
    auto* sums = reinterpret_cast<float*>(y.at(row, 0));
    ForEachVector(columns, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
      StoreSome(LoadSome(sums + i, count) + LoadSome(terms + i, count), sums + i, count);
    });
  }
}

template <class T>
void SumRows(Tile x, int64_t rows, int64_t columns, void* totals) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kStep = kByteLanes / sizeof(T);
  for (int64_t row = 0; row < rows; ++row) {
    const auto* terms = reinterpret_cast<const T*>(x.at(row, 0));
    hn::Vec<decltype(d)> chains[kChains];
    HWY_UNROLL(4)
    for (auto& chain : chains) chain = hn::Zero(d);
    int64_t done = 0;
    for (; done + kChains * kStep <= columns; done += kChains * kStep) {
      HWY_UNROLL(4)
      for (int64_t c = 0; c < kChains; ++c) chains[c] += hn::LoadU(d, terms + done + c * kStep);
    }
    for (; done + kStep <= columns; done += kStep) chains[0] += hn::LoadU(d, terms + done);
    T total = hn::GetLane(hn::SumOfLanes(d, (chains[0] + chains[1]) + (chains[2] + chains[3])));
    for (; done < columns; ++done) total += terms[done];
    static_cast<T*>(totals)[row] += total;
  }
}

// As integers, magnitudes keep their order, and NaN is above all.
float LargestMagnitude(Tile x, int64_t rows, int64_t columns) {
  Ints largest = hn::Zero(kInts);
  for (int64_t row = 0; row < rows; ++row) {
    const auto* values = reinterpret_cast<const float*>(x.at(row, 0));
    Ints of_row = hn::Zero(kInts);
    ForEachVector(columns, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
      of_row = hn::Max(of_row, hn::BitCast(kInts, hn::Abs(LoadSome(values + i, count))));
    });
    largest = hn::Max(largest, of_row);
  }
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kInts, largest)));
}

float SpreadOfNorms(Tile x, int64_t rows, int64_t columns) {
  Floats least = Splat(INFINITY), most = Splat(0);
  for (int64_t row = 0; row < rows; ++row) {
    const auto* values = reinterpret_cast<const float*>(x.at(row, 0));
    Floats squares = Splat(0);
    ForEachVector(columns, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
      const Floats value = LoadSome(values + i, count);
      squares = hn::MulAdd(value, value, squares);
    });
    const Floats energy = hn::SumOfLanes(kFloats, squares);
    most = hn::Max(most, energy);
    least = hn::Min(least, hn::IfThenElse(energy > Splat(0), energy, Splat(INFINITY)));
  }
  return std::sqrt(hn::GetLane(most) / hn::GetLane(least));
}

}  // namespace

const FoldKernels kFoldKernels = {.fold_rows = FoldRows,
                                  .cumulate_rows = CumulateRows,
                                  .locate_in_rows = LocateInRows,
                                  .count_below = CountBelow,
                                  .add_to_rows = AddToRows,
                                  .sum_doubles = SumRows<double>,
                                  .sum_integers = SumRows<uint64_t>,
                                  .largest_magnitude = LargestMagnitude,
                                  .spread_of_norms = SpreadOfNorms};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
