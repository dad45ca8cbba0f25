#include "compiler/onnx/import/passage.h"

#include "compiler/onnx/import/sequence.h"

namespace ge::onnx {

using rt2::Code;

Passage::Passage(const Binding& binding)
    : may_be_absent_(binding.present != nullptr),
      is_tensor_(binding.sequence == nullptr || binding.holds_tensor) {
  if (binding.sequence == nullptr) {
    items_ = 1;
  } else if (const std::optional<Values>& items = binding.sequence->items()) {
    if (!items->empty()) items_ = items->size();
  }
}

Passage Passage::Widened(const Site& site, const Passage& other) const {
  if (is_tensor_ != other.is_tensor_) {
    site.Fail(Code::kCorruptModel, "one of its values is now a tensor and now a sequence");
  }
  Passage both = *this;
  both.may_be_absent_ = may_be_absent_ || other.may_be_absent_;
  if (items_ != other.items_) both.items_.reset();
  return both;
}

void Passage::Send(const Site& site, const Binding& binding, Values& tensors) const {
  if (binding.tensor == nullptr && binding.sequence == nullptr) {
    site.Fail(Code::kUnsupported,
              "it passes on a value that was left out; make an empty one with Optional");
  }
  if (may_be_absent_)
    tensors.push_back(binding.present != nullptr ? site.Local(binding.present) : site.Bool(true));
  const Sequence::Pointer sequence =
      binding.sequence != nullptr ? binding.sequence : Sequence::OfItems(site, {binding.tensor});
  for (Value* value : items_ ? *sequence->items() : sequence->Packed())
    tensors.push_back(site.Local(value));
}

Binding Passage::Receive(const Site& site, std::span<Value* const>& tensors) const {
  const auto take = [&](size_t count) {
    Values front(tensors.begin(), tensors.begin() + static_cast<ptrdiff_t>(count));
    tensors = tensors.subspan(count);
    return front;
  };
  if (is_tensor_ && !may_be_absent_) return {take(1)[0]};
  Value* present = may_be_absent_ ? take(1)[0] : nullptr;
  return {.sequence = items_ ? Sequence::OfItems(site, take(*items_))
                             : Sequence::OfPacked(site, take(Sequence::kPackedTensors)),
          .present = present,
          .holds_tensor = is_tensor_};
}

}  // namespace ge::onnx
