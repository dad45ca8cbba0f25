#include "compiler/lowering/core/alternatives.h"

#include <algorithm>
#include <utility>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

constexpr int kMostCases = 256;  // Of one node.
constexpr int64_t kLargestStandIn = 1 << 16;

// The size that comes to lie at `place` when `dropped` of the `open` ones are 1: that of the last
// axis which has `place` kept ones before it.
Expr KeptSize(const Dims& dims, const std::vector<bool>& open, int64_t dropped, int64_t place) {
  std::optional<Expr> size;
  for (int64_t axis = place; axis <= place + dropped; ++axis) {
    const int64_t before = axis - place;
    if (before > std::count(open.begin(), open.begin() + axis, true) ||
        dropped - before > std::count(open.begin() + axis + 1, open.end(), true)) {
      continue;
    }
    Expr ones = 0;
    for (const Expr earlier : std::span(dims).first(axis)) ones = ones + Equal(earlier, 1);
    size = size ? Select(Equal(ones, before), dims[axis], *size) : dims[axis];
  }
  return *size;
}

void Assume(Alternatives& alternatives, Expr fact) {
  const auto sure = std::ranges::find(alternatives, fact, &Alternative::when);
  if (sure != alternatives.end()) {
    alternatives = {Alternative(*sure)};
    return;
  }
  const auto excluded = std::ranges::find(alternatives, Not(fact), &Alternative::when);
  if (excluded != alternatives.end() && alternatives.size() > 1) alternatives.erase(excluded);
}

class CaseBuilder {
 public:
  CaseBuilder(const Node& reader, const BuildCase& build) : reader_(reader), build_(build) {}

  std::vector<Alternatives> Build(CoreBuilder& builder, const std::vector<Alternatives>& inputs) {
    const auto open =
        std::ranges::find_if(inputs, [](const Alternatives& input) { return input.size() > 1; });
    if (open == inputs.end()) return BuildOne(builder, inputs);
    Fork fork = {
        .kind = Fork::Kind::kCases, .name = reader_.name(), .condition = open->front().when};
    for (const Alternatives& input : inputs) {
      for (const Alternative& alternative : input) fork.inputs.push_back(alternative.value);
    }
    fork.build = [&](CoreBuilder& inner, std::span<Value* const> values, size_t branch) {
      std::vector<Alternatives> fewer = inputs;
      auto next = values.begin();
      for (Alternatives& input : fewer) {
        for (Alternative& alternative : input) alternative.value = *next++;
        Assume(input, branch == 0 ? fork.condition : Not(fork.condition));
      }
      return Build(inner, fewer);
    };
    return AddFork(builder, fork);
  }

 private:
  std::vector<Alternatives> BuildOne(CoreBuilder& builder,
                                     const std::vector<Alternatives>& inputs) {
    if (++cases_ > kMostCases) {
      throw Error(Code::kLimitExceeded,
                  "{}: the ranks of its inputs have over {} combinations; fix the sizes that "
                  "decide them with --input_shape",
                  reader_.Label(), kMostCases);
    }
    builder.set_origin(reader_.name());
    std::vector<Value*> values;
    values.reserve(inputs.size());
    for (const Alternatives& input : inputs) values.push_back(Take(builder, input.front()));
    return build_(builder, values);
  }

  const Node& reader_;
  const BuildCase& build_;
  int cases_ = 0;
};

}  // namespace

std::vector<Alternatives> WithOneAlternative(std::span<Value* const> values) {
  std::vector<Alternatives> all;
  all.reserve(values.size());
  for (Value* value : values) all.push_back({{value}});
  return all;
}

Value* Take(CoreBuilder& builder, const Alternative& alternative) {
  return alternative.view ? builder.Reshape(alternative.value, *alternative.view)
                          : alternative.value;
}

// It keeps the fixed sizes, so that they stay fixed for the readers of the real tensor.
Value* StandIn(CoreBuilder& builder, DataType dtype, Dims dims) {
  for (Expr& size : dims) size = size.constant().value_or(0);
  if (Product(dims).constant() > kLargestStandIn) dims[0] = 0;
  return builder.BroadcastTo(builder.Scalar(dtype, 0), dims);
}

Alternatives WithoutOnes(Value* x) {
  Dims dims = x->dims();
  std::erase(dims, 1);
  std::vector<bool> open;
  Expr ones = 0;
  for (const Expr size : dims) {
    open.push_back(Equal(size, 1) != 0);
    ones = ones + Equal(size, 1);
  }
  const int64_t most = std::ranges::count(open, true);
  Alternatives alternatives;
  for (int64_t dropped = 0; dropped <= most; ++dropped) {
    Dims kept;
    while (std::ssize(kept) + dropped < std::ssize(dims))
      kept.push_back(KeptSize(dims, open, dropped, std::ssize(kept)));
    // Spelled as PyTorch's If is, so that values with equal conditions are seen to go together.
    const Expr when = most != 1 ? Equal(ones, dropped) : dropped == 1 ? ones : Not(ones);
    if (when != 0) alternatives.push_back({x, when, std::move(kept)});
  }
  return alternatives;
}

std::vector<Alternatives> ForEachCase(CoreBuilder& builder, const Node& reader,
                                      const std::vector<Alternatives>& inputs,
                                      const BuildCase& build) {
  return CaseBuilder(reader, build).Build(builder, inputs);
}

Value* Join(CoreBuilder& builder, const std::string& name,
            std::span<const Alternative> alternatives) {
  if (alternatives.size() == 1) return Take(builder, alternatives.front());
  Fork fork = {.kind = Fork::Kind::kJoin, .name = name, .condition = alternatives.front().when};
  for (const Alternative& alternative : alternatives) fork.inputs.push_back(alternative.value);
  fork.build = [&](CoreBuilder& inner, std::span<Value* const> values, size_t branch) {
    Alternatives inside(alternatives.begin(), alternatives.end());
    for (size_t i = 0; i < inside.size(); ++i) inside[i].value = values[i];
    const std::span<const Alternative> all = inside;
    return std::vector<Alternatives>{
        {{Join(inner, name, branch == 0 ? all.first(1) : all.subspan(1))}}};
  };
  return AddFork(builder, fork).front().front().value;
}

}  // namespace ge
