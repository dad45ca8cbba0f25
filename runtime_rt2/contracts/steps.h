// The contract of every step: its operands, in their order, and what it requires of them. The
// schemas in runtime_rt2/format have each step's parameters and mathematics.
//
// A port gives its operand's index and name, and its type and rank where those are fixed. `Check`
// requires the rest whenever sizes change, and `CheckTypes`, which reads no size, runs once. Either
// may be left out. No output overlaps an input, unless a contract says so.
//
// Terms: "rows" have a contiguous last axis, and other axes that flatten to one stride. An "image"
// is [batch, depth, height, width, channels] with contiguous channels. "Dense" is row-major with no
// gaps. "Panels" are matrices in an encoding that is not plain (encodings/encoding.h). Any other
// operand is plain, and may have any strides.
#pragma once

#include <cstddef>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/contracts/port.h"
#include "runtime_rt2/format/plan_generated.h"

namespace rt2::contract {

class Checker;
using enum DataType;

// The first operands of most steps.
struct Transform {
  static constexpr Input kX{0, "x"};
  static constexpr Output kY{0, "y"};
};

// General steps: general.cc.

// Each x has the type and dims of the y with its index.
struct Copy {
  using Table = fb::Copy;
  static constexpr Input kX{0, "x*"};
  static constexpr Output kY{0, "y*"};
  static constexpr auto kPorts = Ports(kX, kY);
  static void CheckTypes(const Table& op, const Checker& step);
  static void Check(const Table& op, const Checker& step);
};

struct Iota {
  using Table = fb::Iota;
  static constexpr Output kY{0, "y", kInt64, 1};
  static constexpr auto kPorts = Ports(kY);
};

struct RandomBits {
  using Table = fb::RandomBits;
  static constexpr Output kY{0, "y", kUint64, 0};
  static constexpr auto kPorts = Ports(kY);
};

// y has the rank of x, with size 1 on each reduced axis.
struct Reduce : Transform {
  using Table = fb::Reduce;
  static constexpr auto kPorts = Ports(kX, kY);
  static void CheckTypes(const Table& op, const Checker& step);
  static void Check(const Table& op, const Checker& step);
};

struct Cumulate : Transform {
  using Table = fb::Cumulate;
  static constexpr auto kPorts = Ports(kX, kY);
  static void CheckTypes(const Table& op, const Checker& step);
  static void Check(const Table& op, const Checker& step);
};

// Each index is int32 or int64, with the dims of y. data has those dims too, and then one more axis
// for each index.
struct Gather {
  using Table = fb::Gather;
  static constexpr Input kData = Input{0, "data"}.Indexed(), kIndices{1, "indices*"};
  static constexpr Output kY{0, "y"};
  static constexpr auto kPorts = Ports(kData, kIndices, kY);
  static void CheckTypes(const Table& op, const Checker& step);
  static void Check(const Table& op, const Checker& step);
};

// All have the dims of y first. Then data has the indexed axis, and the others one for the taps, of
// which there is at least one.
struct WeightedGather {
  using Table = fb::WeightedGather;
  static constexpr Input kData = Input{0, "data", kFloat}.Indexed(), kIndices{1, "indices", kInt64},
                         kWeights{2, "weights", kFloat};
  static constexpr Output kY{0, "y", kFloat};
  static constexpr auto kPorts = Ports(kData, kIndices, kWeights, kY);
  static void CheckTypes(const Table& op, const Checker& step);
  static void Check(const Table& op, const Checker& step);
};

// As Gather, with the updates in the place of y. An earlier step has filled data.
struct Scatter {
  using Table = fb::Scatter;
  static constexpr Input kUpdates{0, "updates"}, kIndices{1, "indices*"};
  static constexpr Output kData = Output{0, "data"}.Indexed();
  static constexpr auto kPorts = Ports(kUpdates, kIndices, kData);
  static void CheckTypes(const Table& op, const Checker& step);
  static void Check(const Table& op, const Checker& step);
};

// positions is [rank of x, at least its count of elements].
struct NonZero {
  using Table = fb::NonZero;
  static constexpr Input kX{0, "x", kBool};
  static constexpr Output kPositions{0, "positions", kInt64, 2}, kCount{1, "count", kInt64, 0};
  static constexpr auto kPorts = Ports(kX, kPositions, kCount);
  static void Check(const Table& op, const Checker& step);
};

// The outputs have the dims of x, but k on the last axis.
struct TopK {
  using Table = fb::TopK;
  static constexpr Input kX{0, "x"};
  static constexpr Output kValues{0, "values"}, kIndices{1, "indices", kInt64};
  static constexpr auto kPorts = Ports(kX, kValues, kIndices);
  static void CheckTypes(const Table& op, const Checker& step);
  static void Check(const Table& op, const Checker& step);
};

// x is [n, ...], and the three vectors are [n].
struct Unique {
  using Table = fb::Unique;
  static constexpr Input kX{0, "x"};
  static constexpr Output kFirst{0, "first", kInt64, 1}, kInverse{1, "inverse", kInt64, 1},
      kOccurrences{2, "occurrences", kInt64, 1}, kCount{3, "count", kInt64, 0};
  static constexpr auto kPorts = Ports(kX, kFirst, kInverse, kOccurrences, kCount);
  static void Check(const Table& op, const Checker& step);
};

// boxes is [b, n, 4], scores [b, c, n] and selected [m, 3]. Whether m is enough depends on the
// value of the limit, so the kernel checks that.
struct NonMaxSuppression {
  using Table = fb::NonMaxSuppression;
  static constexpr Input kBoxes{0, "boxes", kFloat, 3}, kScores{1, "scores", kFloat, 3},
      kLimit{2, "limit", kInt64, 0}, kIouThreshold{3, "iou_threshold", kFloat, 0},
      kScoreThreshold{4, "score_threshold?", kFloat, 0};
  static constexpr Output kSelected{0, "selected", kInt64, 2}, kCount{1, "count", kInt64, 0};
  static constexpr auto kPorts =
      Ports(kBoxes, kScores, kLimit, kIouThreshold, kScoreThreshold, kSelected, kCount);
  static void Check(const Table& op, const Checker& step);
};

// x is rows [n, features or more], and y dense [n, targets]. They and the dense votes are float32
// or float64. The nodes are a whole row [nodes, 4] of the weight table, of unsigned integers as
// wide as those floats. Their values are checked as the plan is loaded: see format/forest.h.
struct Forest {
  using Table = fb::Forest;
  static constexpr Input kX{0, "x", Port::kAnyType, 2}, kNodes{1, "nodes", Port::kAnyType, 2},
      kVotes{2, "votes", Port::kAnyType, 1};
  static constexpr Output kY{0, "y", Port::kAnyType, 2};
  static constexpr auto kPorts = Ports(kX, kNodes, kVotes, kY);
  static void CheckTypes(const Table& op, const Checker& step);
  static void Check(const Table& op, const Checker& step);
};

// Programs: elementwise.cc, custom.cc and part.cc.

// All operands have the same dims. An output may be the very same view as an input, but may not
// overlap one in any other way.
struct Elementwise {
  using Table = fb::Elementwise;
  static constexpr size_t kMaxOperands = 128;
  static constexpr Input kX{0, "x*"};
  static constexpr Output kY{0, "y*"};
  static constexpr Argument kIntegers{0, "integers*"};
  static constexpr auto kPorts = Ports(kX, kY, kIntegers);
  static void CheckTypes(const Table& op, const Checker& step);
  static void Check(const Table& op, const Checker& step);
};

// The tensors are the op's inputs, then its attributes, and then for a native op its shared
// library, as bytes in the weights. The outputs are for Run the results, and then, if
// `reports_sizes`, an int64 vector for the dims of all results. All are dense.
struct Custom {
  using Table = fb::Custom;
  static constexpr Input kTensors{0, "tensors?*"};
  static constexpr Output kResults{0, "results*"};
  static constexpr auto kPorts = Ports(kTensors, kResults);
  static void CheckTypes(const Table& op, const Checker& step);
  static void Check(const Table& op, const Checker& step);

  static size_t LibraryCount(const Table& op) { return op.python() == nullptr ? 1 : 0; }
};

// The code is a whole row of the weight table. All are dense, and the kernel compares x and y
// with what the driver finds in the code.
struct Part {
  using Table = fb::Part;
  static constexpr Input kCode{0, "code", kUint8, 1}, kX{1, "x*"};
  static constexpr Output kY{0, "y*"};
  static constexpr auto kPorts = Ports(kCode, kX, kY);
  static void Check(const Table& op, const Checker& step);
};

// Steps along rows: rows.cc.

// x and y are rows of the same dims.
struct RowTransform {
  static constexpr Input kX{0, "x", kFloat};
  static constexpr Output kY{0, "y", kFloat};
};

struct Softmax : RowTransform {
  using Table = fb::Softmax;
  static constexpr auto kPorts = Ports(kX, kY);
  static void Check(const Table& op, const Checker& step);
};

// scale and shift are dense, and as long as a row.
struct Normalize : RowTransform {
  using Table = fb::Normalize;
  static constexpr Input kScale{1, "scale?", kFloat, 1}, kShift{2, "shift?", kFloat, 1};
  static constexpr Output kY = RowTransform::kY.Roundable();
  static constexpr auto kPorts = Ports(kX, kScale, kShift, kY);
  static void Check(const Table& op, const Checker& step);
};

// x and y are rows of the same dims.
struct DynamicQuantize {
  using Table = fb::DynamicQuantize;
  static constexpr Input kX{0, "x", kFloat};
  static constexpr Output kY{0, "y", kUint8}, kScale{1, "scale", kFloat, 0},
      kZero{2, "zero", kUint8, 0};
  static constexpr auto kPorts = Ports(kX, kY, kScale, kZero);
  static void Check(const Table& op, const Checker& step);
};

// All are [b, h, s, d], with a contiguous last axis and an even d.
struct Rotary {
  using Table = fb::Rotary;
  static constexpr Input kX{0, "x", kFloat, 4}, kCos{1, "cos", kFloat, 4},
      kSin{2, "sin", kFloat, 4};
  static constexpr Output kY{0, "y", kFloat, 4};
  static constexpr auto kPorts = Ports(kX, kCos, kSin, kY);
  static void Check(const Table& op, const Checker& step);
};

// q is [b, h, s, d], k [b, g, t, d], v [b, g, t, e] and y [b, h, s, e], where g divides h. bias and
// keep are [b, h, s, t]. The last axes of q and y are contiguous. k and v are float32, or in a plan
// with state also float16 or bfloat16, and then their last axis is contiguous too.
struct Attention {
  using Table = fb::Attention;
  static constexpr Input kQ{0, "q", kFloat, 4}, kK{1, "k", Port::kAnyType, 4},
      kV{2, "v", Port::kAnyType, 4}, kBias{3, "bias?", kFloat, 4}, kKeep{4, "keep?", kBool, 4};
  static constexpr Output kY{0, "y", kFloat, 4};
  static constexpr auto kPorts = Ports(kQ, kK, kV, kBias, kKeep, kY);
  static void CheckTypes(const Table& op, const Checker& step);
  static void Check(const Table& op, const Checker& step);
};

// Steps to and from bytes: bytes.cc.

// The operands of these three have the same dims.
struct Quantize {
  using Table = fb::Quantize;
  static constexpr Input kX{0, "x", kFloat}, kGain{1, "gain?", kFloat}, kShift{2, "shift?", kFloat};
  static constexpr Output kY{0, "y", kUint8};
  static constexpr auto kPorts = Ports(kX, kGain, kShift, kY);
  static void Check(const Table& op, const Checker& step);
};

struct MapBytes {
  using Table = fb::MapBytes;
  static constexpr Input kX{0, "x", kUint8};
  static constexpr Output kY{0, "y", kUint8};
  static constexpr auto kPorts = Ports(kX, kY);
  static void Check(const Table& op, const Checker& step);
};

struct CombineBytes {
  using Table = fb::CombineBytes;
  static constexpr Input kX{0, "x", kUint8}, kOther{1, "other", kUint8};
  static constexpr Output kY{0, "y", kUint8};
  static constexpr auto kPorts = Ports(kX, kOther, kY);
  static void Check(const Table& op, const Checker& step);
};

// x is [batch, count, channels] with contiguous channels, and y is dense [batch, channels].
struct QuantizedMean {
  using Table = fb::QuantizedMean;
  static constexpr Input kX{0, "x", kUint8, 3};
  static constexpr Output kY{0, "y", kFloat, 2};
  static constexpr auto kPorts = Ports(kX, kY);
  static void Check(const Table& op, const Checker& step);
};

// Products and sliding windows: products.cc. Their y is rows.

// What a step with a window has besides. Its x and y are images.
struct Sliding {
  static constexpr Argument kPads{0, "pads", 3};  // Before each spatial axis.
};

// The operands of an fb::Epilogue are a dense bias [n], and rows with the dims of y.
struct Product : Transform {
  static constexpr Input kW = Input{1, "w"}.Encodable();
  static constexpr Input kBias{2, "bias?", kFloat, 1}, kAddend{3, "addend?"},
      kAfter{4, "after?", kFloat};
};

// x and y may be rounded if w is for 16-bit products, and is not transposed.
struct RoundableProduct : Product {
  static constexpr Input kX = Product::kX.Roundable();
  static constexpr Output kY = Product::kY.Roundable();
};

// x is [batch..., m, k] and y [batch..., m, n]. w is panels [k, n] ([n, k] if `transposed`), or
// plain [batch..., k, n]. They are float32, or int32 with no epilogue.
struct MatMul : RoundableProduct {
  using Table = fb::MatMul;
  static constexpr auto kPorts = Ports(kX, kW, kBias, kAddend, kAfter, kY);
  static void Check(const Table& op, const Checker& step);
};

// w is panels [k, n], and y has their LookupType. The indices are int32 or int64.
struct Lookup {
  using Table = fb::Lookup;
  static constexpr Input kW = Input{0, "w", Port::kAnyType, 2}.Encodable();
  static constexpr Input kIndices{1, "indices?", Port::kAnyType, 1};
  static constexpr Output kY{0, "y", Port::kAnyType, 2};
  static constexpr auto kPorts = Ports(kW, kIndices, kY);
  static void Check(const Table& op, const Checker& step);
};

// w is [k, n], in an encoding of encodings/code_panels.h. The scales and zeros are dense
// [ceil(n / 16), blocks, 16], and of any float type but float64. The zeros may also be uint8.
struct BlockMatMul : Product {
  using Table = fb::BlockMatMul;
  static constexpr Input kScales{5, "scales", Port::kAnyType, 3},
      kZeros{6, "zeros?", Port::kAnyType, 3};
  static constexpr auto kPorts = Ports(kX, kW, kBias, kAddend, kAfter, kScales, kZeros, kY);
  static void Check(const Table& op, const Checker& step);
};

// The weights are as in BlockMatMul, and the indices as in Lookup.
struct BlockLookup {
  using Table = fb::BlockLookup;
  static constexpr Input kW = Lookup::kW, kIndices = Lookup::kIndices,
                         kScales{2, "scales", Port::kAnyType, 3},
                         kZeros{3, "zeros?", Port::kAnyType, 3};
  static constexpr Output kY{0, "y", kFloat, 2};
  static constexpr auto kPorts = Ports(kW, kIndices, kScales, kZeros, kY);
  static void Check(const Table& op, const Checker& step);
};

// x is [groups, k, n], and y the same as panels.
struct PackPanels {
  using Table = fb::PackPanels;
  static constexpr Input kX{0, "x", kFloat, 3};
  static constexpr Output kY = Output{0, "y", kFloat, 3}.Encodable();
  static constexpr auto kPorts = Ports(kX, kY);
  static void Check(const Table& op, const Checker& step);
};

// w is panels [groups, taps * inputs, outputs]. The gate is dense [batch, inputs]. Taps and groups
// cut no block of a rounded x or y, and a gated x is not rounded.
struct Conv : RoundableProduct, Sliding {
  using Table = fb::Conv;
  static constexpr Input kGate{5, "gate?", kFloat, 2};
  static constexpr auto kPorts = Ports(kX, kW, kBias, kAddend, kAfter, kGate, kY, kPads);
  static void Check(const Table& op, const Checker& step);
};

// The images have depth 1. w is the panels of [taps, channels], and the expansion those of
// [inputs, channels]. row_means is a dense image like y, of width 1, and is taken before y is
// rounded.
struct DepthwiseConv : Transform, Sliding {
  using Table = fb::DepthwiseConv;
  static constexpr Input kW = Product::kW, kBias = Product::kBias,
                         kExpansion = Input{3, "expansion?"}.Encodable(),
                         kExpansionBias{4, "expansion_bias?", kFloat, 1};
  static constexpr Output kY = Transform::kY.Roundable();
  static constexpr Output kRowMeans{1, "row_means?", kFloat, 5};
  static constexpr auto kPorts =
      Ports(kX, kW, kBias, kExpansion, kExpansionBias, kY, kRowMeans, kPads);
  static void Check(const Table& op, const Checker& step);
};

// It takes float32, float64, or for a maximum uint8.
struct Pool : Transform, Sliding {
  using Table = fb::Pool;
  // The padding that an average counts: before each axis, and then after each.
  static constexpr Argument kCountedPads{3, "counted_pads", 6};
  static constexpr auto kPorts = Ports(kX, kY, kPads, kCountedPads);
  static void Check(const Table& op, const Checker& step);
};

// x and y are [batch, pixels, channels]. scale and shift are dense [channels].
struct GroupNorm : RowTransform {
  using Table = fb::GroupNorm;
  static constexpr Input kScale{1, "scale", kFloat, 1}, kShift{2, "shift?", kFloat, 1};
  static constexpr auto kPorts = Ports(kX, kScale, kShift, kY);
  static void Check(const Table& op, const Checker& step);
};

// As a MatMul that is not packed, for float64 and for integers of 32 or 64 bits.
struct PlainMatMul : Transform {
  using Table = fb::PlainMatMul;
  static constexpr Input kW{1, "w"};
  static constexpr auto kPorts = Ports(kX, kW, kY);
  static void Check(const Table& op, const Checker& step);
};

// For the same types. w is dense [groups, taps * inputs, outputs].
struct PlainConv : Transform, Sliding {
  using Table = fb::PlainConv;
  static constexpr Input kW{1, "w"};
  static constexpr auto kPorts = Ports(kX, kW, kY, kPads);
  static void Check(const Table& op, const Checker& step);
};

// x is uint8 and w int8. y is float32, int32 with no epilogue, or uint8. Unless that has a
// divisor, its addend is uint8 too and only the bias joins it. column_sums is dense [3, n]: for
// each column the sum of w - w_zero, an offset, and the sum of |w|. w_zero and scales are dense
// [n].
struct QuantizedProduct : Product {
  static constexpr Input kXZero{5, "x_zero", kUint8, 0}, kXScale{6, "x_scale?", kFloat, 0},
      kColumnSums{7, "column_sums", kInt32, 2}, kWZero{8, "w_zero?", kInt8, 1},
      kScales{9, "scales?", kFloat, 1};
};

// x is rows [m, k], w int8_panels [k, n], and y [m, n].
struct QuantizedMatMul : QuantizedProduct {
  using Table = fb::QuantizedMatMul;
  static constexpr auto kPorts =
      Ports(kX, kW, kBias, kAddend, kAfter, kXZero, kXScale, kColumnSums, kWZero, kScales, kY);
  static void Check(const Table& op, const Checker& step);
};

// w is int8_panels [groups, taps * inputs, outputs]. If `depthwise`, it is dense
// [taps, channels], and the images have depth 1.
struct QuantizedConv : QuantizedProduct, Sliding {
  using Table = fb::QuantizedConv;
  static constexpr auto kPorts = Ports(kX, kW, kBias, kAddend, kAfter, kXZero, kXScale, kColumnSums,
                                       kWZero, kScales, kY, kPads);
  static void Check(const Table& op, const Checker& step);
};

template <class... Steps>
struct List {};
using AllSteps =
    List<Copy, Iota, RandomBits, Reduce, Cumulate, Gather, WeightedGather, Scatter, NonZero, TopK,
         Unique, NonMaxSuppression, Elementwise, Custom, Part, Softmax, Normalize, DynamicQuantize,
         Rotary, Attention, MatMul, PackPanels, Conv, DepthwiseConv, Pool, PlainMatMul, PlainConv,
         QuantizedMatMul, QuantizedConv, Lookup, GroupNorm, Quantize, MapBytes, CombineBytes,
         QuantizedMean, BlockMatMul, BlockLookup, Forest>;

// Whether a plan holds the table inside an fb::Dense.
template <class Table>
inline constexpr bool kIsDense = fb::DenseOpTraits<Table>::enum_value != fb::DenseOp::NONE;

}  // namespace rt2::contract
