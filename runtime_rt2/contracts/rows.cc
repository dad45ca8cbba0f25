// The checks of the steps that work along rows.
#include <cstdint>

#include "runtime_rt2/contracts/checker.h"
#include "runtime_rt2/contracts/steps.h"

namespace rt2::contract {
namespace {

void CheckRowForRow(const Checker& step, const Input& x, const Output& y) {
  step.RequireRows(x);
  step.RequireDims(y, step[x].dims);
  step.RequireRows(y);
}

}  // namespace

void Softmax::Check(const Table& /*op*/, const Checker& step) { CheckRowForRow(step, kX, kY); }

void Normalize::Check(const Table& /*op*/, const Checker& step) {
  CheckRowForRow(step, kX, kY);
  step.RequireRoundable(kY);
  step.RequireDense(kScale, {step[kX].dims.back()});
  step.RequireDense(kShift, {step[kX].dims.back()});
}

void DynamicQuantize::Check(const Table& /*op*/, const Checker& step) {
  CheckRowForRow(step, kX, kY);
}

void Rotary::Check(const Table& /*op*/, const Checker& step) {
  step.Require(kX, step[kX].dims.back() % 2 == 0, "to have rows of an even length");
  for (const Port& port : kPorts) {
    step.RequireDims(port, step[kX].dims);
    step.RequireContiguousLastAxis(port);
  }
}

void Attention::CheckTypes(const Table& /*op*/, const Checker& step) {
  for (const Input& port : {kK, kV}) {
    if (step[port].dtype != kFloat16 && step[port].dtype != kBfloat16)
      step.RequireType(port, kFloat);
  }
}

void Attention::Check(const Table& /*op*/, const Checker& step) {
  const Operand& y = step[kY];
  const Operand& k = step[kK];
  const int64_t batch = y.dims[0], heads = y.dims[1], queries = y.dims[2];
  const int64_t groups = k.dims[1], keys = k.dims[2];
  step.Require(kK, heads == 0 || (groups > 0 && heads % groups == 0),
               "to be shared by equal groups of heads");
  step.RequireDims(kQ, {batch, heads, queries, k.dims[3]});
  step.RequireDims(kK, {batch, groups, keys, k.dims[3]});
  step.RequireDims(kV, {batch, groups, keys, y.dims[3]});
  step.RequireDims(kBias, {batch, heads, queries, keys});
  step.RequireDims(kKeep, {batch, heads, queries, keys});
  step.RequireContiguousLastAxis(kQ);
  for (const Input& port : {kK, kV}) {
    if (step[port].dtype != kFloat) step.RequireContiguousLastAxis(port);
  }
  step.RequireContiguousLastAxis(kY);
}

}  // namespace rt2::contract
