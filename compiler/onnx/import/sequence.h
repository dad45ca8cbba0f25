// A sequence, as the importer holds it. As long as its elements are known one by one it leaves no
// trace in the graph. Otherwise it is packed into tensors: see ops/composite/sequences.cc.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "compiler/onnx/import/site.h"

namespace ge::onnx {

// It never changes. Its values may be those of any graph around the one that reads it.
class Sequence {
 public:
  using Pointer = std::shared_ptr<const Sequence>;
  static constexpr size_t kPackedTensors = 4;

  // What SplitToSequence was given. A part can be read from these with no copy.
  struct Parts {
    Value* x;
    Value* split;
    int64_t axis;
    bool keeps_axis;
  };

  static Pointer OfItems(const Site& site, Values items);
  // `like` has the data type of its elements.
  static Pointer Empty(const Site& site, Value* like);
  static Pointer OfParts(const Site& site, Parts parts, std::optional<Values> items);
  static Pointer OfPacked(const Site& site, Values packed);

  const std::optional<Values>& items() const { return items_; }
  // It is packed in the graph that made it, so once and not on each trip of a loop that reads it.
  const Values& Packed() const;

  // A position may be absent, but for that of At.
  Value* Length(const Site& site) const;
  Value* At(const Site& site, Value* position) const;
  Pointer Insert(const Site& site, Value* x, Value* position) const;
  Pointer Erase(const Site& site, Value* position) const;
  Value* Join(const Site& site, int64_t axis, bool stacks) const;

  explicit Sequence(Site home) : home_(std::move(home)) {}

 private:
  // Its index among the items, from 0 up to `last`, if that is known.
  std::optional<int64_t> IndexOf(const Site& site, Value* position, int64_t last) const;
  Values PackedAnd(const Values& more) const;
  Values PackParts() const;
  Value* PartEnds() const;

  Site home_;
  Value* like_ = nullptr;
  std::optional<Values> items_;
  std::optional<Parts> parts_;
  // These two are made when they are first needed.
  mutable Values packed_;
  mutable Value* part_ends_ = nullptr;
};

// What an optional holds. A run in which it is empty fails.
Binding ElementOf(const Site& site, const Binding& optional);

}  // namespace ge::onnx
