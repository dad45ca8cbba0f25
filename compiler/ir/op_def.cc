#include "compiler/ir/op_def.h"

#include <algorithm>
#include <utility>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using Arity = PortDef::Arity;

std::vector<PortRange> Ranges(const Node& node, const std::vector<PortDef>& ports, size_t actual,
                              std::string_view counts_key) {
  const auto dynamic = std::ranges::count(ports, Arity::kDynamic, &PortDef::arity);
  const auto* counts = dynamic > 0 ? std::get_if<Ints>(node.FindAttr(counts_key)) : nullptr;
  const bool stated = counts != nullptr && counts->size() == ports.size() &&
                      std::ranges::all_of(*counts, [&](int64_t count) {
                        return count >= 0 && std::cmp_less_equal(count, actual + 1);
                      });
  if (!stated && (counts != nullptr || dynamic > 1)) {
    throw rt2::Error(rt2::Code::kInvalidGraph,
                     "{} needs the attribute '{}', with a count for each of its op's {} ports",
                     node.Label(), counts_key, ports.size());
  }
  std::vector<PortRange> ranges;
  ranges.reserve(ports.size());
  size_t first = 0;
  for (size_t i = 0; i < ports.size(); ++i) {
    size_t count = 1;
    if (stated) {
      count = (*counts)[i];
    } else if (ports[i].arity == Arity::kDynamic) {
      count = std::max(actual + 1, ports.size()) - ports.size();
    }
    ranges.push_back({first, count});
    first += count;
  }
  return ranges;
}

}  // namespace

PortDef::PortDef(const char* spelling) : name(spelling), arity(Arity::kRequired) {
  if (name.ends_with('?')) arity = Arity::kOptional;
  if (name.ends_with('*')) arity = Arity::kDynamic;
  if (arity != Arity::kRequired) name.pop_back();
}

AttrDef::AttrDef(std::string name, AttrType type) : name(std::move(name)), type(type) {}

AttrDef::AttrDef(std::string name, Attr default_value)
    : name(std::move(name)), type(TypeOf(default_value)), default_value(std::move(default_value)) {}

AttrDef AttrDef::Optional(std::string name, AttrType type) {
  AttrDef def(std::move(name), type);
  def.may_be_absent = true;
  return def;
}

const AttrDef* OpDef::FindAttr(std::string_view key) const {
  const auto found = std::ranges::find(attrs, key, &AttrDef::name);
  return found != attrs.end() ? &*found : nullptr;
}

bool IsComposite(const Node& node) {
  const OpDef& def = node.def();
  return def.expand && (!def.expand_if || def.expand_if(node));
}

std::vector<PortRange> InputRanges(const Node& node) {
  return Ranges(node, node.def().inputs, node.inputs().size(), kInputCounts);
}

std::vector<PortRange> OutputRanges(const Node& node) {
  return Ranges(node, node.def().outputs, node.output_count(), kOutputCounts);
}

}  // namespace ge
