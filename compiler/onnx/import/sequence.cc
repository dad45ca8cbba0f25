#include "compiler/onnx/import/sequence.h"

#include <algorithm>
#include <string>
#include <utility>

#include "compiler/onnx/import/control_flow.h"

namespace ge::onnx {
namespace {

// An attempt to unroll a loop may have taken it back.
bool Exists(const Value* value) { return value != nullptr && !value->producer().removed(); }

Values Add(const Site& site, std::string type, Values inputs, Attrs attrs = {}) {
  return site.AddAll(
      {.type = std::move(type), .inputs = std::move(inputs), .attrs = std::move(attrs)});
}

}  // namespace

Sequence::Pointer Sequence::OfItems(const Site& site, Values items) {
  auto sequence = std::make_shared<Sequence>(site);
  sequence->items_ = std::move(items);
  return sequence;
}

Sequence::Pointer Sequence::Empty(const Site& site, Value* like) {
  auto sequence = std::make_shared<Sequence>(site);
  sequence->items_.emplace();
  sequence->like_ = like;
  return sequence;
}

Sequence::Pointer Sequence::OfParts(const Site& site, Parts parts, std::optional<Values> items) {
  auto sequence = std::make_shared<Sequence>(site);
  sequence->parts_ = parts;
  sequence->items_ = std::move(items);
  sequence->like_ = parts.x;
  return sequence;
}

Sequence::Pointer Sequence::OfPacked(const Site& site, Values packed) {
  auto sequence = std::make_shared<Sequence>(site);
  sequence->packed_ = std::move(packed);
  return sequence;
}

const Values& Sequence::Packed() const {
  if (!packed_.empty() && Exists(packed_[0])) return packed_;
  if (!items_) return packed_ = PackParts();
  if (!items_->empty()) return packed_ = Add(home_, "SequenceConstruct", *items_);
  return packed_ = Add(home_, "SequenceEmpty", {like_});
}

Values Sequence::PackedAnd(const Values& more) const {
  Values inputs = Packed();
  inputs.insert(inputs.end(), more.begin(), more.end());
  return inputs;
}

Values Sequence::PackParts() const {
  const Binding start = {.sequence = Empty(home_, parts_->x)};
  const auto append = [&](const Trip& trip) {
    const Pointer longer =
        trip.carried[0].sequence->Insert(trip.site, At(trip.site, trip.index), nullptr);
    return Bindings{{trip.condition}, {.sequence = longer}};
  };
  return AddLoop(home_, {"parts", Length(home_), nullptr, {start}, append})[0].sequence->Packed();
}

Value* Sequence::PartEnds() const {
  if (Exists(part_ends_)) return part_ends_;
  return part_ends_ = home_.Add("SplitEnds", {parts_->x, parts_->split}, {{"axis", parts_->axis}});
}

std::optional<int64_t> Sequence::IndexOf(const Site& site, Value* position, int64_t last) const {
  const std::optional<int64_t> given = position != nullptr ? site.KnownInt(position) : last;
  if (!given) return std::nullopt;
  // One that is out of range is left to the op, since its branch may never be taken.
  const int64_t index = *given < 0 ? *given + std::ssize(*items_) : *given;
  return index >= 0 && index <= last ? std::optional(index) : std::nullopt;
}

Value* Sequence::Length(const Site& site) const {
  if (items_) return site.Int(std::ssize(*items_));
  return parts_ ? site.SizeOf(PartEnds(), 0) : Add(site, "SequenceLength", Packed())[0];
}

Value* Sequence::At(const Site& site, Value* position) const {
  if (const auto index = items_ ? IndexOf(site, position, std::ssize(*items_) - 1) : std::nullopt)
    return site.Local((*items_)[*index]);
  if (!parts_) return Add(site, "SequenceAt", PackedAnd({position}))[0];
  return Add(site, "SplitPart", {parts_->x, PartEnds(), position, parts_->split},
             {{"axis", parts_->axis}, {"keep_dims", parts_->keeps_axis}})[0];
}

Sequence::Pointer Sequence::Insert(const Site& site, Value* x, Value* position) const {
  if (const auto index = items_ ? IndexOf(site, position, std::ssize(*items_)) : std::nullopt) {
    Values items = *items_;
    items.insert(items.begin() + *index, x);
    return OfItems(site, std::move(items));
  }
  // ONNX says list[i] = x with two nodes, each of which would move the elements that follow.
  const Node& source = Packed()[0]->producer();
  if (source.Is("SequenceErase") && position != nullptr &&
      source.input(kPackedTensors) == position && source.output()->uses().empty()) {
    Values inputs(source.inputs().begin(), source.inputs().begin() + kPackedTensors);
    inputs.insert(inputs.end(), {x, position});
    return OfPacked(site, Add(site, "SequenceReplace", inputs));
  }
  return OfPacked(site, Add(site, "SequenceInsert", PackedAnd({x, position})));
}

Sequence::Pointer Sequence::Erase(const Site& site, Value* position) const {
  if (const auto index = items_ ? IndexOf(site, position, std::ssize(*items_) - 1) : std::nullopt) {
    Values items = *items_;
    items.erase(items.begin() + *index);
    return items.empty() ? Empty(site, items_->front()) : OfItems(site, std::move(items));
  }
  return OfPacked(site, Add(site, "SequenceErase", PackedAnd({position})));
}

Value* Sequence::Join(const Site& site, int64_t axis, bool stacks) const {
  if (!items_ || items_->empty())
    return Add(site, "ConcatFromSequence", Packed(), {{"axis", axis}, {"new_axis", stacks}})[0];
  return Add(site, stacks ? "Pack" : "ConcatD", *items_,
             {{stacks ? "axis" : "concat_dim", axis}, {"N", std::ssize(*items_)}})[0];
}

Binding ElementOf(const Site& site, const Binding& optional) {
  if (optional.present == nullptr) return optional;
  Values packed = optional.sequence->Packed();
  // A tensor's presence is known sooner from the length, and so ahead of the checks of reading it.
  Value* present = optional.holds_tensor ? optional.sequence->Length(site) : optional.present;
  packed[0] =
      site.Add("Require", {packed[0], present}, {{"message", "its optional input is empty"}});
  const Sequence::Pointer content = Sequence::OfPacked(site, std::move(packed));
  return optional.holds_tensor ? Binding{content->At(site, site.Int(0))}
                               : Binding{.sequence = content};
}

}  // namespace ge::onnx
