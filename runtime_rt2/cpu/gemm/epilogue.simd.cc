// The steps of an epilogue that make a pass of their own, but for the activation.
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/epilogue-inl.h"
#include "runtime_rt2/cpu/gemm/packing.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

template <bool kMultiply>
void Combine(ConstRows x, ConstRows other, int64_t rows, int64_t columns, Rows y) {
  for (int64_t r = 0; r < rows; ++r) {
    ForEachVector(columns, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
      const Floats a = LoadSome(x.row(r) + i, count);
      const Floats b = LoadSome(other.row(r) + i, count);
      StoreSome(kMultiply ? a * b : a + b, y.row(r) + i, count);
    });
  }
}

// Modulo 2^32.
uint32_t SumOfBytes(const uint8_t* x, int64_t size) {
  const hn::ScalableTag<uint64_t> longs;
  auto sums = hn::Zero(longs);
  int64_t index = 0;
  for (; index + kByteLanes <= size; index += kByteLanes)
    sums += hn::SumsOf8(hn::LoadU(kBytes, x + index));
  uint64_t sum = hn::GetLane(hn::SumOfLanes(longs, sums));
  for (; index < size; ++index) sum += x[index];
  return sum;
}

void SumActivations(ConstAnyRows a, int64_t rows, int64_t depth, int32_t offset, int32_t* sums) {
  for (int64_t row = 0; row < rows; ++row)
    sums[row] = static_cast<int32_t>(SumOfBytes(a.Row<uint8_t>(row), depth) - offset * depth);
}

void SubtractOuterProduct(const int32_t* row_factors, const int32_t* column_factors, int64_t rows,
                          int64_t columns, AnyRows c) {
  for (int64_t row = 0; row < rows; ++row) {
    const Ints factor = hn::Set(kInts, row_factors[row]);
    int32_t* sums = c.Row<int32_t>(row);
    for (int64_t i = 0; i < columns; i += kLanes)
      StoreInts(LoadInts(sums + i) - factor * LoadInts(column_factors + i), sums + i);
  }
}

HWY_INLINE Floats Dequantized(const QuantizedBlock& block, const ColumnScaling& scaling,
                              int64_t row, int64_t column) {
  return hn::MulAdd(hn::ConvertTo(kFloats, LoadInts(block.accumulators.Row<int32_t>(row) + column)),
                    LoadFloats(&scaling.scales[column]), LoadFloats(&scaling.bias[column]));
}

void Dequantize(const QuantizedBlock& given_block, const ColumnScaling& scaling,
                const FusedEpilogue& given_fused, AnyRows y) {
  const QuantizedBlock block = given_block;  // Copies, which the stores cannot alias.
  const FusedEpilogue fused = given_fused;
  for (int64_t row = 0; row < block.rows; ++row) {
    ForEachVector(block.columns, [&](int64_t column, int64_t count) RT2_INLINE_LAMBDA {
      StoreVector<float>(fused, Dequantized(block, scaling, row, column), y, row, column, count);
    });
  }
}

// Finishes kByteLanes columns.
template <bool kResidual>
void RoundColumns(const QuantizedBlock block, int64_t column, const ColumnScaling& scaling,
                  const ByteOutput to) {
  const Rounder own(to.rounding);
  const Rounder last(kResidual ? to.residual.rounding : to.rounding);
  const Floats own_scale = Splat(to.residual.own_scale);
  const Floats addend_scale = Splat(to.residual.scale);
  // A value at a tie that rounds the other way changes all later layers by whole steps. With the
  // terms in this order, ties fall as they do in ONNX Runtime.
  const Floats own_zero = Splat(to.rounding.zero);
  const Floats shift =
      Splat(-to.residual.own_scale * to.rounding.zero - to.residual.scale * to.residual.zero);
  for (int64_t row = 0; row < block.rows; ++row) {
    FourVectors v;
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) {
      v[i] = Dequantized(block, scaling, row, column + i * kLanes);
      if constexpr (kResidual) {
        const Floats addend =
            hn::ConvertTo(kFloats, LoadWidened(to.addend.Row<uint8_t>(row) + i * kLanes));
        v[i] = hn::MulAdd(own.Steps(v[i]) + own_zero, own_scale,
                          hn::MulAdd(addend, addend_scale, shift));
      }
    }
    last.Store(v, to.y.Row<uint8_t>(row));
  }
}

void RoundColumns(const QuantizedBlock& block, int64_t column, const ColumnScaling& scaling,
                  const ByteOutput& to) {
  (to.addend ? RoundColumns<true> : RoundColumns<false>)(block, column, scaling, to);
}

// The columns that do not fill a vector of bytes pass through a buffer.
void RoundLastColumns(QuantizedBlock block, int64_t column, const ColumnScaling& scaling,
                      const ByteOutput& to) {
  constexpr int64_t kRows = 16;
  std::byte bytes[kRows * kByteLanes] = {};
  const int64_t count = block.columns - column;
  ByteOutput buffer = to;
  buffer.y = {bytes, kByteLanes};
  if (to.addend) buffer.addend = buffer.y;
  for (int64_t row = 0, rows = block.rows; row < rows; row += kRows) {
    block.rows = std::min(kRows, rows - row);
    if (to.addend) CopyRows(to.addend.At(row, 0), block.rows, count, buffer.y);
    RoundColumns(block, column, scaling, buffer);
    CopyRows(buffer.y, block.rows, count, to.y.At(row, 0));
    block.accumulators = block.accumulators.At(kRows, 0);
  }
}

void Requantize(const QuantizedBlock& block, const ColumnScaling& scaling,
                const ByteOutput& whole) {
  for (int64_t column = 0; column < block.columns; column += kByteLanes) {
    ByteOutput to = whole;
    to.y = to.y.At(0, column);
    to.addend = to.addend.At(0, column);
    if (column + kByteLanes > block.columns) return RoundLastColumns(block, column, scaling, to);
    RoundColumns(block, column, scaling, to);
  }
}

}  // namespace

const EpilogueKernels kEpilogueKernels = {.multiply = Combine<true>,
                                          .add = Combine<false>,
                                          .sum_activations = SumActivations,
                                          .subtract_outer_product = SubtractOuterProduct,
                                          .dequantize = Dequantize,
                                          .requantize = Requantize};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
