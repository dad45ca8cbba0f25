#include "runtime_rt2/format/parts.h"

#include <set>

#include "runtime_rt2/format/plan_steps.h"
#include "runtime_rt2/format/require.h"
#include "runtime_rt2/format/weight_table.h"

namespace rt2 {

const fb::Weight& CodeOf(const fb::Plan& plan, const fb::Step& step) {
  constexpr std::string_view kRule = "a part's code in a row of the weight table";
  Require(OrEmpty(step.inputs()).size() > 0, kRule);
  const fb::View& view = *step.inputs()->Get(0);
  Require(static_cast<DataType>(view.dtype()) == DataType::kUint8, kRule);
  const fb::Weight* code = WeightOf(plan, view);
  Require(code != nullptr && WeightBytes(*code) > 0, kRule);
  return *code;
}

std::vector<PartSummary> PartsOf(const fb::Plan& plan) {
  std::vector<PartSummary> parts;
  std::set<std::string_view> names;
  for (const fb::Step* step : FindSteps(plan, fb::Op::Part)) {
    const fb::Part& part = *step->op_as_Part();
    if (!names.insert(part.name()->string_view()).second) continue;
    parts.push_back({part.name()->string_view(), part.device()->string_view(),
                     flatbuffers::GetStringView(part.chip()), WeightBytes(CodeOf(plan, *step))});
  }
  return parts;
}

}  // namespace rt2
