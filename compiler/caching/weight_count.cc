#include "compiler/caching/weight_count.h"

#include <algorithm>
#include <cctype>

namespace ge {
namespace {

// Names, messages, axes and shapes are shorter, and there may be any number of them.
constexpr size_t kLongestDescription = 256;

size_t IfBulky(size_t bytes) { return bytes > kLongestDescription ? bytes : 0; }

template <class T>
size_t BytesOf(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return std::min(sizeof(T), sizeof(float));
  } else if constexpr (std::ranges::range<T>) {
    size_t bytes = 0;
    for (const auto& item : value) bytes += BytesOf(item);
    return bytes;
  } else {
    return 0;
  }
}

size_t WeightBytes(const Attr& attr) {
  const size_t bytes = std::visit([](const auto& value) { return BytesOf(value); }, attr);
  return TypeOf(attr) == AttrType::kFloats ? bytes : IfBulky(bytes);
}

size_t WeightBytes(const Attrs& attrs) {
  size_t bytes = 0;
  for (const auto& [key, attr] : attrs) bytes += WeightBytes(attr);
  return bytes;
}

}  // namespace

size_t WeightBytesInAttrs(const Journal& journal) {
  size_t bytes = 0;
  for (const Edit& edit : journal) {
    if (const auto* set = std::get_if<change::SetAttr>(&edit.change); set && set->value) {
      bytes += WeightBytes(*set->value);
    } else if (const auto* add = std::get_if<change::AddNode>(&edit.change)) {
      bytes += WeightBytes(add->recipe->attrs);
      for (const std::unique_ptr<Graph>& subgraph : add->recipe->subgraphs) {
        for (const Graph* part : WithSubgraphs(*subgraph)) {
          for (const Node* node : part->Nodes()) bytes += WeightBytes(node->attrs());
        }
      }
    }
  }
  return bytes;
}

// Values travel as hex, as text or as lists, and in each a byte takes two characters or more. The
// rest of an answer is objects, whose keys cut it into short stretches.
size_t WeightBytesInAnswer(std::string_view json) {
  size_t characters = 0;
  for (size_t start = 0; start < json.size();) {
    const size_t end = std::min(json.find('{', start), json.size());
    characters += IfBulky(end - start);
    start = end + 1;
  }
  return characters / 2;
}

size_t WeightBytesInText(std::string_view printed) {
  return std::ranges::count_if(printed, [](unsigned char c) { return std::isdigit(c) != 0; }) / 2;
}

}  // namespace ge
