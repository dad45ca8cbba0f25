#include "compiler/lowering/core/constants.h"

#include <algorithm>
#include <functional>
#include <span>
#include <string_view>
#include <unordered_set>

#include "compiler/ir/op_def.h"
#include "compiler/ir/text_form.h"

namespace ge {
namespace {

constexpr size_t kSampleBytes = 256;

size_t HashOf(const Tensor& tensor, size_t most_bytes) {
  const auto bytes = tensor.bytes().first(std::min(tensor.byte_size(), most_bytes));
  size_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  hash += static_cast<size_t>(tensor.dtype());
  for (const int64_t size : tensor.shape()) hash = (hash * 0x9E3779B97F4A7C15U) + size;
  return hash ^ (hash >> 32U);
}

bool Interchangeable(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && a.format() == b.format() &&
         (a.identity() == b.identity() || a == b);
}

}  // namespace

bool IsConstant(const Value& value) {
  return value.constant() != nullptr || value.producer().constant_number().has_value();
}

std::string ConstantKey(const Value& value) {
  return std::to_string(value.producer().constant_number().value()) + '.' +
         std::to_string(value.port());
}

std::vector<const Node*> ConstantRecipe(const Node& node) {
  std::vector<const Node*> recipe = {&node};
  std::unordered_set<const Node*> seen;
  for (size_t next = 0; next < recipe.size(); ++next) {
    for (const Value* input : recipe[next]->inputs()) {
      if (input != nullptr && seen.insert(&input->producer()).second) {
        recipe.push_back(&input->producer());
      }
    }
  }
  // A constant is marked after those that it reads, whatever their ids.
  std::ranges::stable_sort(recipe.begin() + 1, recipe.end(), {}, [](const Node* part) {
    return part->Is("Const") ? -1 : int64_t{part->constant_number().value()};
  });
  std::rotate(recipe.begin(), recipe.begin() + 1, recipe.end());
  return recipe;
}

bool IsFoldable(const Node& node) {
  const OpDef& def = node.def();
  const bool is_source = node.Is("Data") || node.Is("Const") || node.Is("ShapeValue");
  return !is_source && def.custom == nullptr && !def.has_side_effects && node.output_count() > 0 &&
         node.subgraph_count() == 0 && node.control_inputs().empty() &&
         node.control_outputs().empty();
}

uint32_t ConstantNumbers::Mark(Node& node) {
  const uint32_t number = node.Is("Const") ? NumberOf(node.attr<Tensor>("value")) : NumberOf(node);
  node.set_constant_number(number);
  return number;
}

// Trained weights differ in their first bytes, so most are never read in full here.
uint32_t ConstantNumbers::NumberOf(const Tensor& tensor) {
  const auto [place, is_new] =
      first_by_sample_.try_emplace(HashOf(tensor, kSampleBytes), firsts_.size());
  if (is_new) return firsts_.emplace_back(Entry{tensor, next_number_++}).number;
  const Entry& first = firsts_[place->second];
  if (Interchangeable(first.tensor, tensor)) return first.number;
  std::vector<Entry>& others = others_by_content_[HashOf(tensor, SIZE_MAX)];
  for (const Entry& other : others) {
    if (Interchangeable(other.tensor, tensor)) return other.number;
  }
  others.push_back({tensor, next_number_});
  return next_number_++;
}

uint32_t ConstantNumbers::NumberOf(const Node& node) {
  std::string recipe = node.type();
  for (const Value* input : node.inputs()) {
    recipe += ' ' + (input != nullptr ? ConstantKey(*input) : "_");
  }
  for (const auto& [key, attr] : node.attrs()) recipe += ' ' + key + '=' + ToText(attr);
  const auto [entry, is_new] = recipes_.try_emplace(recipe, next_number_);
  if (is_new) ++next_number_;
  return entry->second;
}

}  // namespace ge
