// Values whose rank only a run decides.
//
// Every value of a core graph has one rank, so such a value is a list of alternatives, of which
// exactly one holds in a run. Its readers are built once for each, in the branches of Ifs, and
// their results of equal rank become one value again. So the alternatives of many values never
// multiply.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/lowering/core/core_builder.h"

namespace ge {

// An attribute of an If whose branches are copies of the same nodes.
inline constexpr std::string_view kSplitByRank = "_split_by_rank";

struct Alternative {
  Value* value;  // It means nothing unless the alternative holds.
  Expr when = 1;
  std::optional<Dims> view;  // A shape that `value` is still to be given.

  const Dims& dims() const { return view ? *view : value->dims(); }
};

using Alternatives = std::vector<Alternative>;

std::vector<Alternatives> WithOneAlternative(std::span<Value* const> values);

// Only where the alternative is known to hold.
Value* Take(CoreBuilder& builder, const Alternative& alternative);

// What stands in for a tensor of that type in the runs that have none.
Value* StandIn(CoreBuilder& builder, DataType dtype, Dims dims);

// The alternatives of x without its axes of size 1, the highest rank first.
Alternatives WithoutOnes(Value* x);

// An If in the making.
struct Fork {
  enum class Kind : uint8_t {
    kWritten,  // One of the model's.
    kCases,    // Both branches are built from the same nodes.
    kJoin,     // Each result is one value, if need be of unknown rank.
  };
  using Build = std::function<std::vector<Alternatives>(
      CoreBuilder&, std::span<Value* const> inputs, size_t branch)>;

  Kind kind;
  std::string name;
  Expr condition;
  std::vector<Value*> inputs;
  Build build;
  const Node* written = nullptr;  // It lends its attributes and names.
};

// A branch that cannot be built is a fault only of a run that takes it.
std::vector<Alternatives> AddFork(CoreBuilder& builder, const Fork& fork);

// Builds once for each combination of the inputs' alternatives that their conditions allow.
using BuildCase = std::function<std::vector<Alternatives>(CoreBuilder&, std::span<Value* const>)>;
std::vector<Alternatives> ForEachCase(CoreBuilder& builder, const Node& reader,
                                      const std::vector<Alternatives>& inputs,
                                      const BuildCase& build);

// The first that holds, or else the last. If they differ in rank, only the model's caller can take
// it.
Value* Join(CoreBuilder& builder, const std::string& name,
            std::span<const Alternative> alternatives);

}  // namespace ge
