// What is known at compile time about the elements of a packed sequence (composite/sequences.cc).
//
// It travels beside the sequence as the contents of a small tensor, so that whatever copies or
// moves a graph takes it along. Where paths meet, after an If or between trips, the types are
// joined.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "compiler/ir/graph.h"
#include "runtime_rt2/base/error.h"

namespace ge {

struct SequenceType {
  static constexpr int64_t kVaries = -1;
  static constexpr int64_t kNoElement = -2;

  static SequenceType OfElement(const Dims& dims);
  // Nothing unless these are the contents of such a tensor.
  static std::optional<SequenceType> Decode(const std::optional<Dims>& contents);
  static std::optional<SequenceType> In(const Value& value);
  Dims Encode() const;

  SequenceType Joined(const SequenceType& other) const;

  int64_t rank = kNoElement;  // Or kVaries.
  Ints sizes;                 // Each may be kVaries.
  bool in_order = true;       // It has only been changed at its end.
};

// The contents of `value` if it holds a SequenceType.
std::optional<Dims> SequenceTypeContents(const Value& value);
// Nothing unless both are SequenceTypes.
std::optional<Dims> JoinSequenceTypes(const std::optional<Dims>& first, const Value& second);

// A node needs an element that its sequence does not have yet. A later trip may give it one, so
// this is a fault only of a run that reaches the node.
class MissingElement : public rt2::Error {
 public:
  explicit MissingElement(const std::string& message)
      : Error(rt2::Code::kShapeMismatch, "{}", message) {}
};

}  // namespace ge
