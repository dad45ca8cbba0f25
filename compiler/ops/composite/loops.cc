#include "compiler/ops/composite/loops.h"

#include <memory>
#include <utility>

#include "compiler/ops/formula.h"

namespace ge::composite {

Arrays Repeat(Expansion& op, Expr trips, const std::string& step, const Arrays& carried,
              const Arrays& captured, Attrs more_attrs) {
  NodeSpec loop = {.type = "Loop",
                   .inputs = {op.builder().Size(trips), nullptr},
                   .attrs = {{"num_carried", std::ssize(carried)}}};
  auto body = std::make_unique<Graph>(step);
  more_attrs.merge(AttrsFor(op, step));
  NodeSpec inner = {.type = step,
                    .inputs = {body->AddInput("trip", {})},
                    .attrs = std::move(more_attrs),
                    .name = op.node().name()};
  std::vector<Value*> outputs = {body->AddInput("condition", {})};
  for (const Arrays* group : {&carried, &captured}) {
    for (const Array& array : *group) {
      if (array) loop.inputs.push_back(array.value());
      inner.inputs.push_back(array ? body->AddInput("", {}) : nullptr);
    }
  }
  for (Value* result : body->AddNode(std::move(inner)).outputs()) outputs.push_back(result);
  loop.output_count = outputs.size() - 1;
  body->SetOutputs(std::move(outputs));
  loop.subgraphs.push_back(std::move(body));

  Arrays results;
  for (Value* value : op.builder().Add(std::move(loop))) results.emplace_back(op, value);
  return results;
}

}  // namespace ge::composite
