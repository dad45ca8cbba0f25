// Checks the step that calls a custom op against what its table states.
#include <cstddef>
#include <cstdint>
#include <utility>

#include "runtime_rt2/contracts/checker.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2::contract {
namespace {

size_t WrittenResults(const fb::Custom& op) {
  return op.function() == fb::CustomFunction::Run ? OrEmpty(op.results()).size() : 0;
}

}  // namespace

void Custom::CheckTypes(const Table& op, const Checker& step) {
  step.Require(op.function() <= fb::CustomFunction::MAX, "a known function");
  const size_t trailing = op.attribute_count() + LibraryCount(op);
  const size_t written = WrittenResults(op);
  step.Require(step.CountOf(kTensors) >= trailing &&
                   step.CountOf(kResults) == written + (op.reports_sizes() ? 1 : 0),
               "the operands that it states");
  for (size_t i = 0; i < written; ++i) {
    const fb::CustomResult& result = *op.results()->Get(i);
    const auto dtype = static_cast<DataType>(result.dtype());
    step.Require(SizeOf(dtype) != 0, "results of known element types");
    step.RequireType(kResults.At(i), dtype);
    step.RequireRank(kResults.At(i), result.rank());
    if (result.alias() < 0) continue;
    step.Require(kResults.At(i),
                 std::cmp_less(result.alias(), step.CountOf(kTensors) - trailing) &&
                     step[kTensors.At(result.alias())].dtype == dtype,
                 "to overwrite an input of its own type");
  }
  if (op.reports_sizes()) step.RequireType(kResults.At(written), kInt64);
}

void Custom::Check(const Table& op, const Checker& step) {
  for (const Port& port : kPorts) step.RequireAllDense(port);
  const size_t written = WrittenResults(op);
  for (size_t i = 0; i < written; ++i) {
    const int32_t alias = op.results()->Get(i)->alias();
    if (alias >= 0) step.RequireDims(kResults.At(i), step[kTensors.At(alias)].dims);
  }
  if (!op.reports_sizes()) return;
  int64_t sizes = 0;
  for (const fb::CustomResult* result : OrEmpty(op.results())) sizes += result->rank();
  step.Require(kResults.At(written), step[kResults.At(written)].ElementCount() == sizes,
               "to have room for the sizes of the results");
}

}  // namespace rt2::contract
