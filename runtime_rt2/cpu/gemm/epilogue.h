// What turns the accumulators of a product into its output, for every number format:
//
//   dequantise -> bias -> addend -> activation -> `after` (a term or a gate)      to float32
//   the same, and then RoundingKernels                                            to rounded rows
//   dequantise -> bias -> round -> addend -> round                                to uint8
//
// Epilogue and Requantization in format/dense.fbs define the arithmetic.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/contracts/activation.h"
#include "runtime_rt2/contracts/rounding.h"
#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

// Accumulators are float32 or int32.
inline constexpr int64_t kAccumulatorSize = 4;

// The columns of a quantised product that are finished together: one cache line of 8-bit results.
inline constexpr int64_t kQuantizedStrip = 64;
// Between the rows of their accumulators.
inline constexpr int64_t kQuantizedStripStride = SpacedStride(kQuantizedStrip * kAccumulatorSize);

// The zero points and scales of a quantised product.
struct Dequantization {
  uint8_t x_zero = 0;
  float x_scale = 1;
  RowsOf<const int32_t> column_sums;  // A row for each ColumnSum.
  const int8_t* w_zero = nullptr;     // May be absent,
  const float* scales = nullptr;      // and so may these.
};

// Each part but `y` may be absent.
struct Epilogue {
  DataType dtype = DataType::kFloat;  // Of y and the addend.
  AnyRows y;
  std::optional<Dequantization> dequantization;
  const float* bias = nullptr;
  ConstAnyRows addend;
  Activation activation;
  ConstRows after;
  bool gate = false;
  Rounding rounding;
  Residual residual;
  bool rounded = false;  // Whether y is kept as rounded rows.

  // If so, the accumulators lie in scratch memory, a strip at a time, and not in y.
  bool narrows() const { return dequantization || rounded; }
};

struct Bounds {
  float low = 0;
  float high = 0;
};

// The part of an epilogue that is applied while the accumulators are in registers. The bias and the
// addend have their type, and each part may be absent.
struct FusedEpilogue {
  const std::byte* bias = nullptr;
  ConstAnyRows addend;  // May be the accumulators themselves.
  std::optional<Bounds> clamp;

  FusedEpilogue At(int64_t row, int64_t column) const {
    const int64_t byte = column * kAccumulatorSize;
    return {bias == nullptr ? nullptr : bias + byte, addend.At(row, byte), clamp};
  }
};

// v = accumulator * scales + bias, padded with zeros.
struct ColumnScaling {
  std::array<float, kQuantizedStrip> scales;
  std::array<float, kQuantizedStrip> bias;
};

// An epilogue for some neighbouring columns: at most kQuantizedStrip, if it narrows. The caller
// hands Fused() to the micro-kernel, and calls Finish() while the accumulators are in a cache.
class EpilogueStrip {
 public:
  // `activation_offset` is the micro-kernel's. `epilogue` must outlive the strip.
  EpilogueStrip(const Epilogue& epilogue, Range columns, int32_t activation_offset = 0);

  // Whether Finish() has anything to do.
  static bool NeedsSecondPass(const Epilogue& epilogue);

  // The output from that row on. Unless the epilogue narrows, the accumulators lie there.
  AnyRows Output(int64_t row) const { return epilogue_.y.At(row, first_byte_); }
  FusedEpilogue Fused(int64_t row) const;
  // Subtracts the weights' zero points, given what `sum_activations` wrote.
  void SubtractZeroPoints(AnyRows accumulators, int64_t rows, const int32_t* activation_sums) const;
  // Those zero points, padded with zeros, for a kernel that subtracts them by itself.
  const int32_t* zero_points() const { return w_zero_.data(); }
  // `accumulators` begin at the first of `rows`, and may be overwritten.
  void Finish(AnyRows accumulators, Range rows) const;

 private:
  void GatherColumnTerms(const Dequantization& dequantization, int32_t activation_offset);
  FusedEpilogue FusedFloats(int64_t row) const;

  const Epilogue& epilogue_;
  Range columns_;
  int64_t first_byte_;
  // These are set only if the epilogue dequantises.
  std::array<int32_t, kQuantizedStrip> start_;  // The part of each sum that x does not affect.
  std::array<int32_t, kQuantizedStrip> w_zero_;
  ColumnScaling scaling_;
};

// The accumulators of a quantised strip. Their rows have room for kQuantizedStrip columns.
struct QuantizedBlock {
  ConstAnyRows accumulators;
  int64_t rows = 0;
  int64_t columns = 0;
};

struct ByteOutput {
  AnyRows y;
  Rounding rounding;
  ConstAnyRows addend;  // May be absent.
  Residual residual;
};

struct EpilogueKernels {
  // y = x * factors, or y = x + terms. y may be x.
  void (*multiply)(ConstRows x, ConstRows factors, int64_t rows, int64_t columns, Rows y);
  void (*add)(ConstRows x, ConstRows terms, int64_t rows, int64_t columns, Rows y);
  // The sum of (a - offset) along each row of uint8, modulo 2^32.
  void (*sum_activations)(ConstAnyRows a, int64_t rows, int64_t depth, int32_t offset,
                          int32_t* sums);
  // c -= row_factors * column_factors, for whole vectors.
  void (*subtract_outer_product)(const int32_t* row_factors, const int32_t* column_factors,
                                 int64_t rows, int64_t columns, AnyRows c);
  // The bias of `fused` is ignored.
  void (*dequantize)(const QuantizedBlock& block, const ColumnScaling& scaling,
                     const FusedEpilogue& fused, AnyRows y);
  void (*requantize)(const QuantizedBlock& block, const ColumnScaling& scaling,
                     const ByteOutput& output);
};

struct ActivationKernels {
  void (*activate)(const Activation& activation, int64_t rows, int64_t columns, Rows y);
};

RT2_DECLARE_PER_TARGET(EpilogueKernels, kEpilogueKernels)
RT2_DECLARE_PER_TARGET(ActivationKernels, kActivationKernels)

}  // namespace rt2
