// The steps of an epilogue that make a pass of their own, but for the activation.
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/bytes-inl.h"
#include "runtime_rt2/cpu/gemm/epilogue-inl.h"
#include "runtime_rt2/encodings/int8_panels.h"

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

void GatherColumns(const Epilogue& epilogue, Range columns, int32_t activation_offset,
                   ColumnScaling& scaling) {
  const Dequantization from = *epilogue.dequantization;
  const float* bias = epilogue.bias;
  const Ints zero = hn::Set(kInts, from.x_zero - activation_offset);
  ForEachVector(RoundUp(columns.size(), kByteLanes), [&](int64_t i,
                                                         int64_t /*count*/) RT2_INLINE_LAMBDA {
    const int64_t count = std::clamp<int64_t>(columns.size() - i, 0, kLanes);
    const int64_t column = columns.begin + (count > 0 ? i : 0);
    StoreInts(LoadSome(from.column_sums.row(kSumOffset) + column, count) -
                  zero * LoadSome(from.column_sums.row(kCentredSum) + column, count),
              &scaling.start[i]);
    if (from.w_zero != nullptr)
      StoreInts(LoadSomeWidened(from.w_zero + column, count), &scaling.w_zero[i]);
    const Floats scales = from.scales != nullptr ? LoadSome(from.scales + column, count) : Splat(1);
    StoreFloats(scales * Splat(from.x_scale), &scaling.scales[i]);
    StoreFloats(bias != nullptr ? LoadSome(bias + column, count) : Splat(0), &scaling.bias[i]);
  });
}

HWY_INLINE Floats Scaled(Ints sums, const ColumnScaling& scaling, int64_t column) {
  return FusedMulAdd(hn::ConvertTo(kFloats, sums), LoadFloats(&scaling.scales[column]),
                     LoadFloats(&scaling.bias[column]));
}

// The arguments are copies, which the stores cannot alias.
void Dequantize(const QuantizedBlock block, const ScaledOutput output) {
  for (int64_t row = 0; row < block.rows; ++row) {
    ForEachVector(block.columns, [&](int64_t column, int64_t count) RT2_INLINE_LAMBDA {
      const Ints sums = LoadInts(block.accumulators.Row<int32_t>(row) + column);
      StoreVector<float>(output.fused, Scaled(sums, *output.scaling, column), output.y, row, column,
                         count);
    });
  }
}

template <bool kAdds>
void Requantize(const QuantizedBlock block, const ScaledOutput output) {
  const Rounder rounder(output.requantization->rounding);
  const ByteTable table = output.requantization->table;
  const ByteAdder adder(output.requantization->residual);
  const EarlyAdder early_adder(output.requantization->residual);
  const ConstAnyRows addend = output.fused.addend;
  const bool early = kAdds && EarlyAdder::IsEarly(output.requantization->residual);
  ForEachPiece(block.rows, block.columns, [&](const auto& piece) RT2_INLINE_LAMBDA {
    FourVectors v;
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int64_t column = piece.ColumnOfVector(i);
      const Ints sums = LoadInts(block.accumulators.Row<int32_t>(piece.RowOfVector(i)) + column);
      v[i] = Scaled(sums, *output.scaling, column);
      if (early)
        v[i] = early_adder(v[i], addend.Row<uint8_t>(piece.RowOfVector(i)) + column,
                           piece.LanesOfVector(i));
    }
    Bytes bytes = rounder.InOrder(v);
    if (table) bytes = TableLookup(table)(bytes);
    if (kAdds && !early) bytes = adder(bytes, piece.Load(addend));
    piece.Store(bytes, output.y);
  });
}

void Scale(const QuantizedBlock& block, const ScaledOutput& output) {
  if (output.requantization == nullptr) return Dequantize(block, output);
  output.fused.addend ? Requantize<true>(block, output) : Requantize<false>(block, output);
}

void Quantize(const FloatBlock& arguments, float divisor, const Rounding& rounding, AnyRows y) {
  const FloatBlock block = arguments;  // A copy, which the stores cannot alias.
  const Rounder rounder(rounding);
  ForEachPiece(block.rows, block.columns, [&](const auto& piece) RT2_INLINE_LAMBDA {
    FourVectors v;
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto load = [&](ConstRows from) RT2_INLINE_LAMBDA {
        return LoadSome(from.row(piece.RowOfVector(i)) + piece.ColumnOfVector(i),
                        piece.LanesOfVector(i));
      };
      v[i] = load(block.x);
      if (block.gain) v[i] = v[i] * load(block.gain);
      if (block.shift) v[i] = v[i] + load(block.shift);
      v[i] = v[i] / Splat(divisor);
    }
    piece.Store(rounder.InOrder(v), y);
  });
}

}  // namespace

const EpilogueKernels kEpilogueKernels = {.multiply = Combine<true>,
                                          .add = Combine<false>,
                                          .sum_activations = SumActivations,
                                          .subtract_outer_product = SubtractOuterProduct,
                                          .gather_columns = GatherColumns,
                                          .scale = Scale,
                                          .quantize = Quantize};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
