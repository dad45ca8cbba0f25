#include "compiler/ops/composite/loops.h"

#include <memory>
#include <utility>

#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

// `going` is the first condition, or null for a loop that takes all its trips.
Arrays AddLoop(Expansion& op, Expr trips, Value* going, const std::string& step,
               const Arrays& carried, const Arrays& captured, Attrs more_attrs) {
  NodeSpec loop = {.type = "Loop",
                   .inputs = {op.builder().Size(trips), going},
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
  while (inner.inputs.back() == nullptr) inner.inputs.pop_back();
  for (Value* result : body->AddNode(std::move(inner)).outputs()) outputs.push_back(result);
  if (going != nullptr) {
    outputs.front() = outputs.back();
    outputs.pop_back();
  }
  loop.output_count = outputs.size() - 1;
  body->SetOutputs(std::move(outputs));
  loop.subgraphs.push_back(std::move(body));

  Arrays results;
  for (Value* value : op.builder().Add(std::move(loop))) results.emplace_back(op, value);
  return results;
}

}  // namespace

Arrays Repeat(Expansion& op, Expr trips, const std::string& step, const Arrays& carried,
              const Arrays& captured, Attrs more_attrs) {
  return AddLoop(op, trips, nullptr, step, carried, captured, std::move(more_attrs));
}

Arrays RepeatWhile(Expansion& op, Expr most_trips, const std::string& step, const Arrays& carried,
                   const Arrays& captured) {
  return AddLoop(op, most_trips, Scalar(op, DataType::kBool, 1).value(), step, carried, captured,
                 {});
}

}  // namespace ge::composite
