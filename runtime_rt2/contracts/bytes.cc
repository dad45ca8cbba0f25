#include "runtime_rt2/contracts/bytes.h"

#include "runtime_rt2/contracts/checker.h"

namespace rt2 {

Rounding ReadRounding(const fb::Rounding* rounding) {
  if (rounding == nullptr) return {};
  return {rounding->zero(), rounding->least(), rounding->most()};
}

Residual ReadResidual(const fb::Residual& terms, int32_t own_zero) {
  return {terms.own_scale(), terms.scale(), terms.zero(), ReadRounding(&terms.rounding()),
          own_zero};
}

namespace contract {

void CheckRounding(const fb::Rounding* rounding, const Checker& step) {
  step.Require(rounding == nullptr || rounding->least() <= rounding->most(),
               "a range to round into");
}

void CheckByteTable(const flatbuffers::Vector<uint8_t>* table, const Checker& step) {
  step.Require(table == nullptr || table->size() == kByteTableSize, "a table of 256 entries");
}

void Quantize::Check(const Table& op, const Checker& step) {
  CheckRounding(op.rounding(), step);
  for (const Input& port : {kX, kGain, kShift}) step.RequireDims(port, step[kY].dims);
}

void MapBytes::Check(const Table& op, const Checker& step) {
  CheckByteTable(op.table(), step);
  step.RequireDims(kX, step[kY].dims);
}

void CombineBytes::Check(const Table& op, const Checker& step) {
  CheckRounding(&op.terms()->rounding(), step);
  step.RequireDims(kX, step[kY].dims);
  step.RequireDims(kOther, step[kY].dims);
}

void QuantizedMean::Check(const Table& /*op*/, const Checker& step) {
  step.RequireContiguousLastAxis(kX);
  step.RequireDense(kY, {step[kX].dims[0], step[kX].dims[2]});
}

}  // namespace contract
}  // namespace rt2
