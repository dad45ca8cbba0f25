// The checks of the steps in format/steps.fbs.
#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/contracts/checker.h"
#include "runtime_rt2/contracts/steps.h"

namespace rt2::contract {
namespace {

// `plain` is the operand that has an element for each position.
void CheckIndexedTypes(const Checker& step, const Port& plain, const Port& data,
                       const Port& indices) {
  step.RequireType(data, step[plain].dtype);
  step.RequireRank(data, step[plain].rank() + step.CountOf(indices));
  for (size_t i = 0; i < step.CountOf(indices); ++i) {
    const DataType dtype = step[indices.At(i)].dtype;
    step.Require(indices.At(i), dtype == kInt32 || dtype == kInt64, "to be int32 or int64");
  }
}

void RejectEmptyAxis(int64_t size, const Operand& positions) {
  if (size == 0 && positions.ElementCount() > 0)
    throw Error(Code::kInvalidInput, "an empty axis cannot be indexed");
}

void CheckIndexedSizes(const Checker& step, const Port& plain, const Port& data,
                       const Port& indices) {
  const Operand& positions = step[plain];
  step.RequireDims(plain, step[data].dims.first(positions.rank()));
  for (size_t i = 0; i < step.CountOf(indices); ++i) {
    step.RequireDims(indices.At(i), positions.dims);
    RejectEmptyAxis(step[data].dims[positions.rank() + i], positions);
  }
}

bool FindsPosition(const fb::Reduce& op) { return op.op() >= fb::ReduceOp::ArgMax; }

}  // namespace

void Copy::CheckTypes(const Table& /*op*/, const Checker& step) {
  step.Require(step.CountOf(kX) == step.CountOf(kY), "an output for each input");
  for (size_t i = 0; i < step.CountOf(kX); ++i) step.RequireType(kY.At(i), step[kX.At(i)].dtype);
}

void Copy::Check(const Table& /*op*/, const Checker& step) {
  for (size_t i = 0; i < step.CountOf(kX); ++i) step.RequireDims(kY.At(i), step[kX.At(i)].dims);
}

void Reduce::CheckTypes(const Table& op, const Checker& step) {
  step.Require(op.op() <= fb::ReduceOp::MAX, "a known reduction");
  step.Require(static_cast<size_t>(std::bit_width(op.axes())) <= step[kX].rank(),
               "axes within the rank");
  step.Require(!FindsPosition(op) || std::has_single_bit(op.axes()),
               "one axis to find positions along");
  step.RequireType(kY, FindsPosition(op) ? kInt64 : step[kX].dtype);
  step.RequireRank(kY, step[kX].rank());
}

void Reduce::Check(const Table& op, const Checker& step) {
  const Operand& x = step[kX];
  const Operand& y = step[kY];
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    step.Require(kY, y.dims[axis] == ((op.axes() >> axis & 1U) != 0 ? 1 : x.dims[axis]),
                 "to have the dims of 'x', but 1 on each reduced axis");
  }
  if (FindsPosition(op) && x.ElementCount() == 0 && y.ElementCount() > 0) {
    throw Error(Code::kInvalidInput, "an empty axis has no largest or smallest element");
  }
}

void Cumulate::CheckTypes(const Table& op, const Checker& step) {
  step.Require(op.op() <= fb::ReduceOp::Prod, "Sum or Prod as its op");
  step.Require(op.axis() < step[kX].rank(), "an axis within the rank");
  step.RequireType(kY, step[kX].dtype);
}

void Cumulate::Check(const Table& /*op*/, const Checker& step) {
  step.RequireDims(kY, step[kX].dims);
}

void Gather::CheckTypes(const Table& /*op*/, const Checker& step) {
  CheckIndexedTypes(step, kY, kData, kIndices);
}

void Gather::Check(const Table& /*op*/, const Checker& step) {
  CheckIndexedSizes(step, kY, kData, kIndices);
}

void WeightedGather::CheckTypes(const Table& /*op*/, const Checker& step) {
  for (const Port& port : {kData, kIndices, kWeights}) step.RequireRank(port, step[kY].rank() + 1);
}

void WeightedGather::Check(const Table& /*op*/, const Checker& step) {
  const size_t rank = step[kY].rank();
  step.RequireDims(kY, step[kData].dims.first(rank));
  step.RequireDims(kY, step[kIndices].dims.first(rank));
  step.RequireDims(kWeights, step[kIndices].dims);
  step.Require(kIndices, step[kIndices].dims[rank] > 0, "to have a tap");
  RejectEmptyAxis(step[kData].dims[rank], step[kY]);
}

void Scatter::CheckTypes(const Table& op, const Checker& step) {
  step.Require(op.op() <= fb::ScatterOp::MAX, "a known reduction");
  CheckIndexedTypes(step, kUpdates, kData, kIndices);
}

void Scatter::Check(const Table& /*op*/, const Checker& step) {
  CheckIndexedSizes(step, kUpdates, kData, kIndices);
}

void NonZero::Check(const Table& /*op*/, const Checker& step) {
  const Operand& x = step[kX];
  const Operand& positions = step[kPositions];
  step.Require(kPositions,
               positions.dims[0] == std::ssize(x.dims) && positions.dims[1] >= x.ElementCount(),
               "to have room for every position of 'x'");
}

void TopK::CheckTypes(const Table& /*op*/, const Checker& step) {
  step.Require(kX, step[kX].rank() > 0, "to have an axis");
  step.RequireType(kValues, step[kX].dtype);
  step.RequireRank(kValues, step[kX].rank());
}

void TopK::Check(const Table& /*op*/, const Checker& step) {
  const Operand& x = step[kX];
  const Operand& values = step[kValues];
  step.Require(kValues,
               std::equal(x.dims.begin(), x.dims.end() - 1, values.dims.begin()) &&
                   values.dims.back() <= x.dims.back(),
               "to have the dims of 'x', or a shorter last axis");
  step.RequireDims(kIndices, values.dims);
}

void Unique::Check(const Table& /*op*/, const Checker& step) {
  step.Require(kX, step[kX].rank() > 0, "to have an axis");
  for (const Output* port : {&kFirst, &kInverse, &kOccurrences}) {
    step.RequireDims(*port, step[kX].dims.first(1));
  }
}

void NonMaxSuppression::Check(const Table& /*op*/, const Checker& step) {
  const Operand& scores = step[kScores];
  step.RequireDims(kBoxes, {scores.dims[0], scores.dims[2], 4});
  step.Require(kSelected, step[kSelected].dims[1] == 3, "to hold triples");
}

void Forest::CheckTypes(const Table& op, const Checker& step) {
  using enum fb::ReduceOp;
  step.Require(op.op() == Sum || op.op() == Min || op.op() == Max, "a known way to combine votes");
  const DataType dtype = step[kX].dtype;
  step.Require(kX, dtype == kFloat || dtype == kDouble, "to be float32 or float64");
  step.RequireType(kNodes, dtype == kFloat ? kUint32 : kUint64);
  step.RequireType(kVotes, dtype);
  step.RequireType(kY, dtype);
}

void Forest::Check(const Table& op, const Checker& step) {
  step.RequireRows(kX);
  step.Require(kX, step[kX].dims[1] >= op.features(), "to have each column that the trees read");
  step.RequireDense(kNodes, {op.nodes(), 4});
  step.RequireDense(kVotes, {op.votes()});
  step.RequireDense(kY, {step[kX].dims[0], op.targets()});
}

}  // namespace rt2::contract
