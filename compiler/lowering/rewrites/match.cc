#include "compiler/lowering/rewrites/match.h"

#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

struct DetailPrinter {
  const std::function<std::string(const Node&)>& label;

  std::string operator()(int64_t number) const { return std::to_string(number); }
  std::string operator()(DataType dtype) const { return std::string(Name(dtype)); }
  std::string operator()(const Node* node) const { return label(*node); }
  std::string operator()(const Value* value) const { return ToString(value->dims()); }
};

}  // namespace

std::string Decline::Text(const std::function<std::string(const Node&)>& label) const {
  std::array<std::string, 3> texts;
  for (size_t i = 0; i < texts.size(); ++i)
    texts.at(i) = std::visit(DetailPrinter{label}, details.at(i));
  return rt2::FormatArguments(reason, fmt::make_format_args(texts[0], texts[1], texts[2]));
}

Decline AlsoRead(const Value& value, const Node* reader) {
  for (const Use& use : value.uses()) {
    if (use.node != reader) return AlsoReadBy(value, *use.node);
  }
  return {&value.producer(), "its result is read twice by {}", {reader}};
}

Decline AlsoReadBy(const Value& value, const Node& other) {
  const Node* producer = &value.producer();
  if (other.Is("NetOutput")) return {producer, "its result is also an output of the graph"};
  return {producer, "its result is also read by {}", {&other}};
}

Decline NotFloat32(const Node& node) {
  return {&node, "it computes in {}, and only float32 is fused", {node.output()->dtype()}};
}

}  // namespace ge
