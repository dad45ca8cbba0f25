// The checks of matrix products, convolutions, pooling and group norms.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/contracts/activation.h"
#include "runtime_rt2/contracts/bytes.h"
#include "runtime_rt2/contracts/checker.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/encodings/code_panels.h"
#include "runtime_rt2/encodings/int16_blocks.h"
#include "runtime_rt2/encodings/int8_panels.h"
#include "runtime_rt2/encodings/scaled_panels.h"

namespace rt2::contract {
namespace {

constexpr const Input& kX = Product::kX;
constexpr const Input& kW = Product::kW;
constexpr const Output& kY = Product::kY;

void CheckActivation(const fb::Activation* activation, const Checker& step) {
  step.Require(ReadActivation(activation).kind <= ActivationKind::kHardSwish, "a known activation");
}

bool HasActivation(const fb::Epilogue* epilogue) {
  return epilogue != nullptr &&
         ReadActivation(epilogue->activation()).kind != ActivationKind::kNone;
}

void CheckRowsLikeY(const Input& port, DataType dtype, const Checker& step) {
  if (!step[port].present()) return;
  step.RequireType(port, dtype);
  step.RequireDims(port, step[kY].dims);
  step.RequireRows(port);
}

// y has been found to be rows. With `divides`, the epilogue gives floats that are then rounded.
void CheckEpilogue(const fb::Epilogue* epilogue, const Checker& step, bool divides = false) {
  if (epilogue != nullptr) CheckActivation(epilogue->activation(), step);
  const Operand& y = step[kY];
  const DataType dtype = divides ? kFloat : y.dtype;
  if (dtype != kFloat) {
    step.Require(kY, !HasActivation(epilogue) && !step[Product::kAfter].present(),
                 "to be float32 after an activation or 'after'");
  }
  if (y.dtype == kInt32) {
    step.Require(kY, !step[Product::kBias].present() && !step[Product::kAddend].present(),
                 "to be float32 after a bias or an addend");
  }
  step.RequireDense(Product::kBias, {y.dims.back()});
  CheckRowsLikeY(Product::kAddend, dtype, step);
  CheckRowsLikeY(Product::kAfter, dtype, step);
}

// x [batch..., m, k] and y [batch..., m, n].
void CheckLeftFactor(const Checker& step) {
  const Operand& y = step[kY];
  step.Require(kY, y.rank() >= 2, "to hold matrices");
  step.RequireRows(kY);
  step.RequireType(kX, y.dtype);
  step.RequireRank(kX, y.rank());
  step.Require(kX, std::equal(y.dims.begin(), y.dims.end() - 1, step[kX].dims.begin()),
               "to have the rows of 'y'");
}

// w [batch..., k, n].
void CheckRightFactor(const Checker& step) {
  const Operand& y = step[kY];
  const Operand& w = step[kW];
  step.RequireType(kW, y.dtype);
  step.RequireRank(kW, y.rank());
  step.Require(kW,
               std::equal(y.dims.begin(), y.dims.end() - 2, w.dims.begin()) &&
                   w.dims[w.rank() - 2] == step[kX].dims.back() && w.dims.back() == y.dims.back(),
               "to have the batch and columns of 'y', and a row for each column of 'x'");
}

// In any encoding that holds the type.
void CheckPanels(const Port& port, DataType dtype, Checker::Sizes dims, const Checker& step) {
  step.RequireType(port, dtype);
  step.RequireDims(port, dims);
  step.Require(port, !step[port].present() || step[port].encoding != Encoding::kPlain,
               "to be panels");
}

// In an encoding that is float32 panels once it is widened.
void CheckFloat32Panels(const Port& port, Checker::Sizes dims, const Checker& step) {
  CheckPanels(port, kFloat, dims, step);
  if (ScaledFormatOf(step[port].encoding) == nullptr) step.RequireEncoding(port, Encoding::kPanels);
}

void CheckRoundedOperands(bool transposed, const Checker& step) {
  step.RequireRoundable(kX);
  step.RequireRoundable(kY);
  if (!step[kX].rounded && !step[kY].rounded) return;
  step.Require(kW, IsForInt16Products(step[kW].encoding) && !transposed,
               "to be for 16-bit products, if 'x' or 'y' is rounded");
}

void CheckPlainType(const Checker& step) {
  const DataType dtype = step[kY].dtype;
  step.Require(kY, dtype == kDouble || (IsInteger(dtype) && SizeOf(dtype) >= 4),
               "to be float64, or integers of 32 or 64 bits");
}

// Returns the number of taps.
int64_t CheckWindow(const flatbuffers::Vector<const fb::WindowAxis*>& axes, const Checker& step) {
  // With the schema's 32-bit strides and dilations, no position overflows.
  constexpr int64_t kLongestAxis = int64_t{1} << 30;
  step.Require(axes.size() == Sliding::kPads.count, "a window with three axes");
  step.RequireRank(kX, 5);
  step.RequireRank(kY, 5);
  step.RequireContiguousLastAxis(kX);
  step.RequireRows(kY);
  const Operand& x = step[kX];
  const Operand& y = step[kY];
  step.Require(kY, y.dims[0] == x.dims[0], "to have the batch of 'x'");
  std::array<int64_t, 4> patch = {1, 1, 1, x.dims.back()};
  for (size_t i = 0; i < axes.size(); ++i) {
    const fb::WindowAxis& axis = *axes[i];
    const int64_t pad = step[Sliding::kPads][i];
    patch[i] = axis.kernel();
    step.Require(std::min({axis.kernel(), axis.stride(), axis.dilation()}) >= 1,
                 "a window of positive sizes");
    step.Require(Sliding::kPads, pad >= 0, "not to be negative");
    if (std::max({patch[i], pad, x.dims[i + 1], y.dims[i + 1]}) > kLongestAxis) {
      throw Error(Code::kLimitExceeded,
                  "convolution and pooling take at most {} cells along an axis; split the input",
                  kLongestAxis);
    }
  }
  CheckedElementCount(patch);
  return patch[0] * patch[1] * patch[2];
}

void CheckFlatWindow(const flatbuffers::Vector<const fb::WindowAxis*>& axes, const Checker& step) {
  step.Require(axes[0]->kernel() == 1 && step[kX].dims[1] == 1 && step[kY].dims[1] == 1 &&
                   step[Sliding::kPads][0] == 0,
               "images and a window of depth 1");
}

// Returns the dims that w must have: [groups, taps * inputs, outputs].
std::array<int64_t, 3> CheckGroups(int64_t taps, const Checker& step) {
  const int64_t groups = step[kW].rank() > 0 ? step[kW].dims[0] : 0;
  step.Require(
      kW, groups >= 1 && step[kX].dims.back() % groups == 0 && step[kY].dims.back() % groups == 0,
      "to have groups that divide the channels of 'x' and 'y'");
  return {groups, taps * (step[kX].dims.back() / groups), step[kY].dims.back() / groups};
}

void CheckSameChannels(const Checker& step) {
  step.Require(kY, step[kY].dims.back() == step[kX].dims.back(), "to have the channels of 'x'");
}

// x and y have been found to have an axis.
void CheckRequantization(const fb::Requantization& table, const Checker& step) {
  const Operand& y = step[kY];
  step.RequireType(kX, kUint8);
  step.Require(kX, step[kX].dims.back() > 0, "to have some depth");
  step.Require(kY, y.dtype == kFloat || y.dtype == kInt32 || y.dtype == kUint8,
               "to be float32, int32 or uint8");
  const bool divides = table.divisor() != 0;
  if (divides) step.RequireType(kY, kUint8);
  CheckEpilogue(table.epilogue(), step, divides);
  CheckByteTable(table.table(), step);
  CheckRounding(table.rounding(), step);
  if (table.residual() != nullptr) CheckRounding(&table.residual()->rounding(), step);
  step.RequireDense(QuantizedProduct::kColumnSums, {kColumnSumCount, y.dims.back()});
  step.RequireDense(QuantizedProduct::kWZero, {y.dims.back()});
  step.RequireDense(QuantizedProduct::kScales, {y.dims.back()});
}

// Returns how many rows or columns they choose, of `size`.
int64_t CheckIndices(int64_t size, const Checker& step) {
  const Operand& indices = step[Lookup::kIndices];
  step.Require(Lookup::kIndices,
               !indices.present() || indices.dtype == kInt32 || indices.dtype == kInt64,
               "to be int32 or int64");
  return indices.present() ? indices.dims[0] : size;
}

template <class Step>
void CheckBlocks(const fb::BlockCoding& coding, const Checker& step) {
  const Operand& w = step[Step::kW];
  step.RequireType(Step::kW, kUint8);
  step.RequireRank(Step::kW, 2);
  step.Require(Step::kW, IsCodePanels(w.encoding), "to be panels of codes");
  const int64_t size = coding.block_size();
  step.Require(size > 0 && size % kCodeDepthUnit == 0, "blocks of a multiple of 16 rows");
  const auto is_float = [](DataType dtype) { return IsFloat(dtype) && dtype != kDouble; };
  const Operand& zeros = step[Step::kZeros];
  step.Require(Step::kScales, is_float(step[Step::kScales].dtype), "to be floats of 16 or 32 bits");
  step.Require(Step::kZeros, !zeros.present() || is_float(zeros.dtype) || zeros.dtype == kUint8,
               "to be uint8, or floats of 16 or 32 bits");
  for (const Input& port : {Step::kScales, Step::kZeros})
    step.RequireDense(port, {PanelCount(w.dims[1]), DivideUp(w.dims[0], size), kPanelWidth});
  if (coding.levels() == nullptr) return;
  step.Require(
      coding.levels()->size() == 16 && w.encoding == Encoding::kUint4Panels && !zeros.present(),
      "no levels but 16, for codes of 4 bits with no zeros");
}

}  // namespace

void MatMul::Check(const Table& op, const Checker& step) {
  step.Require(kY, step[kY].dtype == kFloat || step[kY].dtype == kInt32, "to be float32 or int32");
  CheckLeftFactor(step);
  if (op.transposed()) {
    step.RequireType(kY, kFloat);
    CheckFloat32Panels(kW, {step[kY].dims.back(), step[kX].dims.back()}, step);
  } else if (step[kW].encoding == Encoding::kPlain) {
    CheckRightFactor(step);
  } else {
    CheckPanels(kW, step[kY].dtype, {step[kX].dims.back(), step[kY].dims.back()}, step);
  }
  CheckEpilogue(op.epilogue(), step);
  CheckRoundedOperands(op.transposed(), step);
}

void Lookup::Check(const Table& op, const Checker& step) {
  const Operand& w = step[kW];
  step.Require(kW, w.encoding != Encoding::kPlain && CodecOf(w.encoding).holds(w.dtype),
               "to be panels");
  step.Require(kW, !IsCodePanels(w.encoding), "not to be block-quantised");
  const size_t axis = op.columns() ? 1 : 0;
  step.RequireType(kY, LookupType(w.encoding, w.dtype));
  step.RequireDims(kY, {CheckIndices(w.dims[axis], step), w.dims[1 - axis]});
}

void BlockMatMul::Check(const Table& op, const Checker& step) {
  step.RequireType(kY, kFloat);
  step.RequireRank(kY, 2);
  CheckLeftFactor(step);
  CheckBlocks<BlockMatMul>(*op.coding(), step);
  step.RequireDims(kW, {step[kX].dims[1], step[kY].dims[1]});
  step.Require(!op.byte_activations() || op.coding()->levels() == nullptr,
               "no levels if it rounds its activations");
  CheckEpilogue(op.epilogue(), step);
}

void BlockLookup::Check(const Table& op, const Checker& step) {
  CheckBlocks<BlockLookup>(*op.coding(), step);
  step.RequireDims(kY, {CheckIndices(step[kW].dims[1], step), step[kW].dims[0]});
}

void PackPanels::Check(const Table& /*op*/, const Checker& step) {
  step.RequireEncoding(kY, Encoding::kPanels);
  step.RequireDims(kY, step[kX].dims);
}

void Conv::Check(const Table& op, const Checker& step) {
  step.RequireType(kX, kFloat);
  step.RequireType(kY, kFloat);
  const int64_t taps = CheckWindow(*op.window(), step);
  const auto [groups, depth, columns] = CheckGroups(taps, step);
  CheckPanels(kW, kFloat, {groups, depth, columns}, step);
  CheckEpilogue(op.epilogue(), step);
  step.RequireDense(kGate, {step[kX].dims[0], step[kX].dims.back()});
  step.Require(kGate, !step[kGate].present() || (taps == 1 && groups == 1),
               "to come only before a 1x1 convolution of one group");
  CheckRoundedOperands(/*transposed=*/false, step);
  const bool whole_blocks = depth / taps % kBlockDepth == 0 || (taps == 1 && groups == 1);
  step.Require(kX, !step[kX].rounded || (whole_blocks && !step[kGate].present()),
               "to have no gate, and whole blocks in each tap and group, if it is rounded");
  step.Require(kY, !step[kY].rounded || groups == 1 || columns % kBlockDepth == 0,
               "to have whole blocks in each group, if it is rounded");
}

void DepthwiseConv::Check(const Table& op, const Checker& step) {
  step.RequireType(kX, kFloat);
  step.RequireType(kY, kFloat);
  const int64_t taps = CheckWindow(*op.window(), step);
  CheckActivation(op.activation(), step);
  CheckActivation(op.expansion_activation(), step);
  const Operand& y = step[kY];
  CheckFlatWindow(*op.window(), step);
  const int64_t channels = y.dims.back();
  if (!step[kExpansion].present()) CheckSameChannels(step);
  CheckFloat32Panels(kW, {taps, channels}, step);
  CheckPanels(kExpansion, kFloat, {step[kX].dims.back(), channels}, step);
  step.RequireRoundable(kY);
  step.RequireDense(kBias, {channels});
  step.RequireDense(kExpansionBias, {channels});
  step.RequireDense(kRowMeans, {y.dims[0], 1, y.dims[2], 1, channels});
}

void Pool::Check(const Table& op, const Checker& step) {
  const DataType dtype = step[kX].dtype;
  step.Require(kX, dtype == kFloat || dtype == kDouble || (dtype == kUint8 && !op.average()),
               "to be float32 or float64, or uint8 for a maximum");
  step.RequireType(kY, dtype);
  CheckWindow(*op.window(), step);
  CheckSameChannels(step);
  for (const int64_t pad : step[kCountedPads]) {
    step.Require(kCountedPads, pad >= 0 && pad <= INT32_MAX, "to be of a plausible size");
  }
}

void GroupNorm::Check(const Table& op, const Checker& step) {
  step.RequireRank(kX, 3);
  step.RequireRows(kX);
  step.RequireDims(kY, step[kX].dims);
  step.RequireRows(kY);
  const int64_t channels = step[kX].dims.back();
  step.Require(op.groups() >= 1 && channels % op.groups() == 0, "groups that divide the channels");
  CheckActivation(op.activation(), step);
  step.RequireDense(kScale, {channels});
  step.RequireDense(kShift, {channels});
}

void PlainMatMul::Check(const Table& /*op*/, const Checker& step) {
  CheckPlainType(step);
  CheckLeftFactor(step);
  CheckRightFactor(step);
}

void PlainConv::Check(const Table& op, const Checker& step) {
  CheckPlainType(step);
  step.RequireType(kX, step[kY].dtype);
  step.RequireType(kW, step[kY].dtype);
  const int64_t taps = CheckWindow(*op.window(), step);
  const auto [groups, depth, columns] = CheckGroups(taps, step);
  step.RequireDense(kW, {groups, depth, columns});
}

void QuantizedMatMul::Check(const Table& op, const Checker& step) {
  step.RequireRank(kY, 2);
  step.RequireRows(kY);
  step.RequireRows(kX);
  step.RequireDims(kX, {step[kY].dims[0], step[kX].dims.back()});
  CheckPanels(kW, kInt8, {step[kX].dims[1], step[kY].dims[1]}, step);
  CheckRequantization(*op.requantization(), step);
}

void QuantizedConv::Check(const Table& op, const Checker& step) {
  const int64_t taps = CheckWindow(*op.window(), step);
  if (op.depthwise()) {
    CheckFlatWindow(*op.window(), step);
    CheckSameChannels(step);
    step.RequireType(kW, kInt8);
    step.RequireEncoding(kW, Encoding::kPlain);
    step.RequireDense(kW, {taps, step[kY].dims.back()});
  } else {
    const auto [groups, depth, columns] = CheckGroups(taps, step);
    CheckPanels(kW, kInt8, {groups, depth, columns}, step);
  }
  CheckRequantization(*op.requantization(), step);
}

}  // namespace rt2::contract
