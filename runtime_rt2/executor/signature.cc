#include "runtime_rt2/executor/signature.h"

#include <algorithm>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2 {
namespace {

TensorInfo InfoOf(const fb::Input& input) {
  TensorInfo info{input.name()->str(), static_cast<DataType>(input.dtype()), {}};
  for (const fb::InputDim* dim : OrEmpty(input.dims())) {
    info.dims.push_back({dim->min(), dim->max(), flatbuffers::GetString(dim->name())});
  }
  return info;
}

TensorInfo InfoOf(const fb::Output& output) {
  TensorInfo info{output.name()->str(), static_cast<DataType>(output.dtype()), {}};
  const auto& names = OrEmpty(output.dim_names());
  for (const int64_t size : OrEmpty(output.dims())) {
    const std::string name = names.size() > 0 ? names[info.dims.size()]->str() : "";
    info.dims.push_back(size >= 0 ? DimInfo{size, size, ""} : DimInfo{0, -1, name});
  }
  return info;
}

bool Accepts(const DimInfo& dim, int64_t size) {
  return size >= dim.min && (dim.max < 0 || size <= dim.max);
}

}  // namespace

Signature::Signature(const fb::Plan& plan) : gears_(plan.gears()) {
  for (const fb::Input* input : OrEmpty(plan.inputs())) inputs_.push_back(InfoOf(*input));
  if (plan.defaults() != nullptr) {
    const auto first = inputs_.end() - OrEmpty(plan.defaults()->weights()).size();
    optional_inputs_.assign(first, inputs_.end());
    inputs_.erase(first, inputs_.end());
  }
  for (const fb::Output* output : OrEmpty(plan.outputs())) outputs_.push_back(InfoOf(*output));
  for (const fb::State* state : OrEmpty(plan.states())) states_.push_back(InfoOf(*state->input()));
}

void Signature::CheckInputs(std::span<const TensorView> given) const {
  if (given.size() < inputs_.size() || given.size() > inputs_.size() + optional_inputs_.size()) {
    throw Error(Code::kInvalidInput, "expected {} inputs ({}), but got {}", inputs_.size(),
                InputsText(), given.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    const bool optional = i >= inputs_.size();
    const TensorInfo& input = optional ? optional_inputs_[i - inputs_.size()] : inputs_[i];
    if (given[i].dtype == DataType::kUndefined) {
      if (optional) continue;
      throw Error(Code::kInvalidInput, "input '{}' is missing; expected {}", input.name,
                  InputsText());
    }
    if (given[i].dtype != input.dtype || !std::ranges::equal(input.dims, given[i].dims, Accepts)) {
      throw Error(Code::kInvalidInput, "input '{}': expected {}, but got {}[{}]", input.name,
                  input.TypeText(), Name(given[i].dtype), Join(given[i].dims));
    }
  }
  if (gears_ != nullptr) CheckGear(given);
}

void Signature::CheckState(size_t state, std::span<const int64_t> dims) const {
  const TensorInfo& info = states_[state];
  if (std::ranges::equal(info.dims, dims, Accepts)) return;
  throw Error(Code::kInvalidInput,
              "state '{}' would have the shape [{}], but the model takes {}; rewind or reset the "
              "session, or allow more with atc's --input_shape",
              info.name, Join(dims), info.TypeText());
}

void Signature::CheckGear(std::span<const TensorView> given) const {
  const auto& values = *gears_->values();
  const auto& slots = *gears_->slots();
  const auto given_size = [&](const fb::GearSlot* slot) {
    return given[slot->input()].dims[slot->axis()];
  };
  for (uint32_t first = 0; first < values.size(); first += gears_->width()) {
    const auto fits = [&](const fb::GearSlot* slot) {
      return given_size(slot) == values[first + slot->column()];
    };
    if (std::all_of(slots.begin(), slots.end(), fits)) return;
  }
  std::vector<std::string> gears;
  for (uint32_t first = 0; first < values.size(); first += gears_->width()) {
    gears.push_back(Join(slots, ", ", [&](const fb::GearSlot* slot) {
      return std::to_string(values[first + slot->column()]);
    }));
  }
  const auto slot_text = [&](const fb::GearSlot* slot) {
    return Text("axis {} of '{}' is {}", slot->axis(), inputs_[slot->input()].name,
                given_size(slot));
  };
  throw Error(Code::kInvalidInput, "the inputs match no gear: {}; expected one of ({})",
              Join(slots, ", ", slot_text), Join(gears, "), ("));
}

std::string Signature::InputsText() const {
  const auto text = [](const TensorInfo& input) {
    return Text("'{}' {}", input.name, input.TypeText());
  };
  if (optional_inputs_.empty()) return Join(inputs_, ", ", text);
  return Text("{}{}optionally {}", Join(inputs_, ", ", text), inputs_.empty() ? "" : ", and ",
              Join(optional_inputs_, ", ", text));
}

}  // namespace rt2
