// What turns the accumulators of a product into its output, for every number format:
//
//   dequantise -> bias -> addend -> activation -> `after` (a term or a gate)      to float32
//   the same, and then RoundingKernels                                            to rounded rows
//   the same, and then divide -> round                                            to uint8
//   dequantise -> bias -> round -> table -> addend -> round                       to uint8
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

// A function of one byte.
struct ByteTable {
  const uint8_t* entries = nullptr;
  bool permutes = false;  // Whether the CPU can look up 128 entries with one instruction.

  static ByteTable Of(const uint8_t* entries) {
    return {entries, CpuAllows(CpuFeatures::kAvx512Vbmi)};
  }
  explicit operator bool() const { return entries != nullptr; }
};

// How scaled sums become bytes.
struct Requantization {
  Rounding rounding;
  ByteTable table;  // May be absent.
  Residual residual;
  float divisor = 0;
};

// Each part but `y` may be absent.
struct Epilogue {
  DataType dtype = DataType::kFloat;  // Of y and, unless it divides, of the addend.
  AnyRows y;
  std::optional<Dequantization> dequantization;
  const float* bias = nullptr;
  ConstAnyRows addend;
  Activation activation;
  ConstRows after;
  bool gate = false;
  Requantization requantization;
  bool rounded = false;  // Whether y is kept as rounded rows.

  // If so, the accumulators lie in scratch memory, a strip at a time, and not in y.
  bool narrows() const { return dequantization || rounded; }
  // Whether y is bytes, and all but the last step work on floats.
  bool divides() const { return requantization.divisor != 0; }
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

// The terms of a quantised strip, padded to a whole vector. v = accumulator * scales + bias.
struct alignas(kCacheLine) ColumnScaling {
  std::array<int32_t, kQuantizedStrip> start;  // The part of each sum that x does not affect.
  std::array<int32_t, kQuantizedStrip> w_zero;
  std::array<float, kQuantizedStrip> scales;
  std::array<float, kQuantizedStrip> bias;
};

// Where the sums of a quantised strip go once they are scaled.
struct ScaledOutput {
  const ColumnScaling* scaling = nullptr;
  const Requantization* requantization = nullptr;  // Without it, y and the addend are float32.
  FusedEpilogue fused;                             // It has no bias.
  AnyRows y;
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
  // `accumulators` begin at the first of `rows`, and may be overwritten.
  void Finish(AnyRows accumulators, Range rows) const;

  // A quantised kernel may take the first half of Finish() on itself, if ScalesInRegisters(). It
  // then hands its sums to Scaled(), and the caller calls FinishScaled().
  bool ScalesInRegisters() const;
  ScaledOutput Scaled(AnyRows accumulators, int64_t row) const;
  void FinishScaled(AnyRows accumulators, Range rows) const;

 private:
  FusedEpilogue FusedFloats(int64_t row) const;

  const Epilogue& epilogue_;
  Range columns_;
  int64_t first_byte_;
  ColumnScaling scaling_;  // Set only if the epilogue dequantises.
};

// The accumulators of a quantised strip. Their rows have room for kQuantizedStrip columns.
struct QuantizedBlock {
  ConstAnyRows accumulators;
  int64_t rows = 0;
  int64_t columns = 0;
};

// x * gain + shift, of which the last two may be absent.
struct FloatBlock {
  ConstRows x;
  int64_t rows = 0;
  int64_t columns = 0;
  ConstRows gain;
  ConstRows shift;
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
  void (*gather_columns)(const Epilogue& epilogue, Range columns, int32_t activation_offset,
                         ColumnScaling& scaling);
  // output.y may be the accumulators.
  void (*scale)(const QuantizedBlock& block, const ScaledOutput& output);
  void (*quantize)(const FloatBlock& block, float divisor, const Rounding& rounding, AnyRows y);
};

struct ActivationKernels {
  void (*activate)(const Activation& activation, int64_t rows, int64_t columns, Rows y);
};

RT2_DECLARE_PER_TARGET(EpilogueKernels, kEpilogueKernels)
RT2_DECLARE_PER_TARGET(ActivationKernels, kActivationKernels)

}  // namespace rt2
