#include "runtime_rt2/device/blame.h"

#include "runtime_rt2/format/plan_generated.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2 {
namespace {

thread_local StepWitness* innermost = nullptr;

}  // namespace

std::vector<std::string_view> NodesOf(const fb::Step& step) {
  std::vector<std::string_view> nodes;
  for (const flatbuffers::String* node : OrEmpty(step.nodes()))
    nodes.push_back(node->string_view());
  return nodes;
}

StepError Blaming(const fb::Step& step, const Error& error) {
  const std::vector<std::string_view> nodes = NodesOf(step);
  if (nodes.empty()) return {error, ""};
  return {Error(error.code(), "node '{}': {}", Join(nodes, "', '"), error.what()),
          Join(nodes, ",")};
}

StepWitness::StepWitness() : outer_(std::exchange(innermost, this)) {}

StepWitness::~StepWitness() { innermost = outer_; }

void StepWitness::Show(std::span<const SeenOperand> operands) noexcept {
  try {
    if (innermost != nullptr) innermost->See(operands);
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace rt2
