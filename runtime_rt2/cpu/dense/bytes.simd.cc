// The steps on bytes that are not convolutions: pooling, tables, sums and products.
#include <algorithm>
#include <cstdint>
#include <limits>

#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/cpu/gemm/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

template <int kOutputs>
HWY_INLINE void MaxPoolOutputs(const PoolBox<uint8_t>& box, const PoolRun& run, int64_t first,
                               uint8_t* y) {
  for (int64_t channel = 0; channel < box.channels; channel += kByteLanes) {
    const int64_t count = std::min(kByteLanes, box.channels - channel);
    Bytes greatest[kOutputs];
    RT2_UNROLL
    for (Bytes& some : greatest) some = hn::Zero(kBytes);
    for (int64_t i = 0; i < box.counts[0]; ++i) {
      for (int64_t j = 0; j < box.counts[1]; ++j) {
        const uint8_t* x =
            box.first + first * run.x_step + i * box.steps[0] + j * box.steps[1] + channel;
        for (int64_t k = 0; k < box.counts[2]; ++k, x += box.steps[2]) {
          RT2_UNROLL
          for (int o = 0; o < kOutputs; ++o)
            greatest[o] = hn::Max(greatest[o], LoadSomeBytes(kBytes, x + o * run.x_step, count));
        }
      }
    }
    RT2_UNROLL
    for (int o = 0; o < kOutputs; ++o)
      StoreSomeBytes(greatest[o], kBytes, y + (first + o) * run.y_step + channel, count);
  }
}

void MaxPool(const PoolBox<uint8_t>& given_box, const PoolRun& given_run, uint8_t* y) {
  const PoolBox<uint8_t> box = given_box;  // Copies, which the stores cannot alias.
  const PoolRun run = given_run;
  constexpr int kOutputs = 4;
  int64_t first = 0;
  for (; first + kOutputs <= run.outputs; first += kOutputs)
    MaxPoolOutputs<kOutputs>(box, run, first, y);
  for (; first < run.outputs; ++first) MaxPoolOutputs<1>(box, run, first, y);
}

// The range always holds 0.
void WidenRange(const float* x, int64_t size, FloatRange& range) {
  Floats least = Splat(range.least);
  Floats greatest = Splat(range.greatest);
  auto numbers = hn::Eq(least, least);
  ForEachPiece(1, size, [&](const auto& piece) RT2_INLINE_LAMBDA {
    FourVectors v;
    RT2_UNROLL
    for (int i = 0; i < 4; ++i)
      v[i] = LoadSome(x + piece.ColumnOfVector(i), piece.LanesOfVector(i));
    least = hn::Min(least, hn::Min(hn::Min(v[0], v[1]), hn::Min(v[2], v[3])));
    greatest = hn::Max(greatest, hn::Max(hn::Max(v[0], v[1]), hn::Max(v[2], v[3])));
    RT2_UNROLL
    for (const Floats& some : v) numbers = hn::And(numbers, hn::Eq(some, some));
  });
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  range = hn::AllTrue(kFloats, numbers) ? FloatRange{hn::GetLane(hn::MinOfLanes(kFloats, least)),
                                                     hn::GetLane(hn::MaxOfLanes(kFloats, greatest))}
                                        : FloatRange{kNan, kNan};
}

void Map(const ByteTable& table, ConstAnyRows x, int64_t rows, int64_t columns, AnyRows y) {
  const TableLookup lookup(table);
  ForEachPiece(rows, columns,
               [&](const auto& piece) RT2_INLINE_LAMBDA { piece.Store(lookup(piece.Load(x)), y); });
}

template <class Combiner>
void Combine(const Residual& terms, const BytePairs& arguments) {
  const BytePairs pairs = arguments;  // A copy, which the stores cannot alias.
  const Combiner combiner(terms);
  ForEachPiece(pairs.rows, pairs.columns, [&](const auto& piece) RT2_INLINE_LAMBDA {
    piece.Store(combiner(piece.Load(pairs.x), piece.Load(pairs.other)), pairs.y);
  });
}

class ByteMultiplier {
 public:
  HWY_INLINE explicit ByteMultiplier(const Residual& terms)
      : rounder_(terms.rounding),
        own_zero_(hn::BitCast(kShorts, hn::Set(kInts, terms.own_zero))),
        zero_(hn::BitCast(kShorts, hn::Set(kInts, terms.zero))),
        scale_(Splat(terms.own_scale)) {}

  // The upper half of each lane stays 0, so a product of pairs is that of the lanes.
  HWY_INLINE Bytes operator()(Bytes own, Bytes other) const {
    FourVectors v;
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Ints products = PairProducts(hn::BitCast(kShorts, QuarterOfBlocks(own, i)) - own_zero_,
                                         hn::BitCast(kShorts, QuarterOfBlocks(other, i)) - zero_);
      v[i] = hn::ConvertTo(kFloats, products) * scale_;
    }
    return rounder_.InBlocks(v);
  }

 private:
  Rounder rounder_;
  Shorts own_zero_;
  Shorts zero_;
  Floats scale_;
};

// A few rows at a time, so that memory is read from end to end.
template <int kRows>
HWY_INLINE void AddRows(ConstAnyRows x, int64_t columns, int32_t* sums) {
  ForEachVector(columns, [&](int64_t column, int64_t count) RT2_INLINE_LAMBDA {
    Ints some = LoadSomeWidened(x.Row<uint8_t>(0) + column, count);
    RT2_UNROLL
    for (int r = 1; r < kRows; ++r) some += LoadSomeWidened(x.Row<uint8_t>(r) + column, count);
    StoreSome(LoadSome(sums + column, count) + some, sums + column, count);
  });
}

void SumColumns(ConstAnyRows x, int64_t rows, int64_t columns, int32_t* sums) {
  constexpr int kRows = 8;
  std::fill_n(sums, columns, 0);
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) AddRows<kRows>(x.At(row, 0), columns, sums);
  for (; row < rows; ++row) AddRows<1>(x.At(row, 0), columns, sums);
}

}  // namespace

const ByteKernels kByteKernels = {.max_pool = MaxPool,
                                  .widen_range = WidenRange,
                                  .map = Map,
                                  .add = Combine<ByteAdder>,
                                  .multiply = Combine<ByteMultiplier>,
                                  .sum_columns = SumColumns};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
