#include "compiler/passes/replacement_inputs.h"

#include <algorithm>
#include <string>
#include <unordered_set>
#include <utility>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Text;

std::vector<Value*> DistinctTensors(std::span<Value* const> values) {
  std::unordered_set<const Value*> seen = {nullptr};
  std::vector<Value*> distinct;
  for (Value* value : values) {
    if (seen.insert(value).second) distinct.push_back(value);
  }
  return distinct;
}

}  // namespace

std::vector<Value*> ReplacementInputs(const Graph& replacement, std::span<Value* const> given) {
  const std::vector<Node*> inputs = replacement.InputNodes();
  const auto refuse = [&](const std::string& consequence) {
    return rt2::Error(rt2::Code::kInvalidGraph,
                      "the replacement has {} input{}, but what it replaces has {}, so {}. Create "
                      "one input for each, even if it stays unused, or leave such nodes alone",
                      inputs.size(), inputs.size() == 1 ? "" : "s", given.size(), consequence);
  };
  std::vector<bool> taken(given.size());
  for (const Node* input : inputs) {
    const int64_t index = input->attr<int64_t>("index");
    if (index < 0 || std::cmp_greater_equal(index, given.size()))
      throw refuse(Text("nothing would feed its input {}", index));
    taken[index] = true;
  }
  size_t dropped = 0;
  while (dropped < given.size() && (taken[dropped] || given[dropped] == nullptr)) ++dropped;
  if (dropped == given.size()) return {given.begin(), given.end()};

  // Closing only the gap of an absent input would turn Clip's upper limit into its lower one.
  std::vector<Value*> distinct = DistinctTensors(given);
  const bool repeats = distinct.size() + std::ranges::count(given, nullptr) < given.size();
  if (repeats && distinct.size() == inputs.size() &&
      std::ranges::find(taken, false) - taken.begin() == std::ssize(inputs)) {
    return distinct;
  }
  throw refuse(
      Text("input {}, from {}, would be dropped", dropped, given[dropped]->producer().Label()));
}

}  // namespace ge
