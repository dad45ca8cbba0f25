#include "compiler/lowering/constants.h"

#include <algorithm>
#include <functional>
#include <span>
#include <string_view>
#include <unordered_set>

#include "compiler/ir/text_form.h"

namespace ge {
namespace {

constexpr std::string_view kConstantNumber = "_number";
constexpr size_t kSampleBytes = 256;

size_t HashOf(const Tensor& tensor, size_t most_bytes) {
  const auto bytes = tensor.bytes().first(std::min(tensor.byte_size(), most_bytes));
  size_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  hash += static_cast<size_t>(tensor.dtype());
  for (const int64_t size : tensor.shape()) hash = (hash * 0x9E3779B97F4A7C15U) + size;
  return hash;
}

bool Interchangeable(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && a.format() == b.format() &&
         (a.identity() == b.identity() || a == b);
}

}  // namespace

bool IsConstant(const Value& value) {
  return value.constant() != nullptr || value.producer().FindAttr(kConstantNumber) != nullptr;
}

std::string ConstantKey(const Value& value) {
  return std::to_string(value.producer().attr<int64_t>(kConstantNumber)) + '.' +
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
    return part->type() == "Const" ? -1 : part->attr<int64_t>(kConstantNumber);
  });
  std::rotate(recipe.begin(), recipe.begin() + 1, recipe.end());
  return recipe;
}

int64_t ConstantNumbers::Mark(Node& node) {
  const int64_t number =
      node.type() == "Const" ? NumberOf(node.attr<Tensor>("value")) : NumberOf(node);
  node.graph().SetAttr(node, kConstantNumber, number);
  return number;
}

void ConstantNumbers::Unmark(Node& node) {
  node.graph().SetAttr(node, kConstantNumber, std::nullopt);
}

// Trained weights differ in their first bytes, so most are never read in full here.
int64_t ConstantNumbers::NumberOf(const Tensor& tensor) {
  const auto [first, is_new] =
      first_by_sample_.try_emplace(HashOf(tensor, kSampleBytes), Entry{tensor, next_number_});
  if (is_new) return next_number_++;
  if (Interchangeable(first->second.tensor, tensor)) return first->second.number;
  std::vector<Entry>& others = others_by_content_[HashOf(tensor, SIZE_MAX)];
  for (const Entry& other : others) {
    if (Interchangeable(other.tensor, tensor)) return other.number;
  }
  others.push_back({tensor, next_number_});
  return next_number_++;
}

int64_t ConstantNumbers::NumberOf(const Node& node) {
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
