#include "compiler/passes/matching/pattern.h"

#include "compiler/ir/op_def.h"
#include "compiler/ir/text_form.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

std::vector<OpDef> PatternOps() {
  return {{.name = std::string(kAnyOf),
           .doc = "In a pattern, matches what any one of its inputs matches.",
           .inputs = {"x*"},
           .internal = true,
           .infer = [](Inference& op) {
             op.Fail(rt2::Code::kInvalidGraph, "alternatives can be used only in a pattern");
           }}};
}

const BuiltinOps kOps(PatternOps);

}  // namespace

Pattern ParsePattern(std::string_view text) {
  Pattern pattern = {.graph = ParseGraph(text)};
  for (const Node* input : pattern.graph->InputNodes()) pattern.captures.push_back(input->output());
  for (const Value* output : pattern.graph->outputs()) pattern.captures.push_back(output);
  return pattern;
}

}  // namespace ge
