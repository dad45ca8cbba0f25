// What a matcher returns: a match, or why there is none.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "compiler/ir/graph.h"

namespace ge {

// Why a rewrite leaves a near miss as it is. It only points at things, so it costs nothing until
// somebody asks for the text:
//
//   return Decline{conv, "it has {} input channels, and the limit is {}", {inputs, kLimit}};
struct Decline {
  // A node is shown by its label, and a value by its dims.
  using Detail = std::variant<int64_t, DataType, const Node*, const Value*>;

  const Node* node = nullptr;  // What is in the way.
  std::string_view reason;     // It has a {} for each detail.
  std::array<Detail, 3> details = {};

  explicit operator bool() const { return node != nullptr; }
  std::string Text(const std::function<std::string(const Node&)>& label) const;
};

// For a node that is plainly not what the rewrite is about. Nothing is said of it.
inline constexpr Decline kNoCandidate = {};

// For a value that only `reader` may read.
Decline AlsoRead(const Value& value, const Node* reader);
Decline AlsoReadBy(const Value& value, const Node& other);
// For a node that would be fused if it computed in float32.
Decline NotFloat32(const Node& node);

template <class Match>
class Matched {
 public:
  Matched(Match match) : match_(std::move(match)) {}
  Matched(const Decline& decline) : decline_(decline) {}

  explicit operator bool() const { return match_.has_value(); }
  Match& operator*() { return *match_; }
  const Match& operator*() const { return *match_; }
  Match* operator->() { return &*match_; }
  const Match* operator->() const { return &*match_; }
  const Decline& decline() const { return decline_; }

 private:
  std::optional<Match> match_;
  Decline decline_;
};

}  // namespace ge
