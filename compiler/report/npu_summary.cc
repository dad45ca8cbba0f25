#include "compiler/report/npu_summary.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "compiler/report/explanation.h"
#include "runtime_rt2/base/printable.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using rt2::Printable;
using rt2::Text;
using CpuNode = NpuOutcome::CpuNode;

constexpr size_t kMaxGears = 8;
constexpr size_t kMaxParts = 6;  // Of one gear.
constexpr size_t kMaxReasons = 10;
constexpr size_t kMaxNamedRepeats = 3;

// Neither all nor nothing comes from rounding.
std::string Percent(double share) {
  if (share == 0 || share == 1) return Text("{}%", share * 100);
  if (share < 0.001) return "under 0.1%";
  return share > 0.999 ? "over 99.9%" : Text("{:.1f}%", share * 100);
}

std::string PartLine(const NpuOutcome::Part& part) {
  const std::string nodes = part.nodes.size() == 1
                                ? Text("'{}'", Printable(part.nodes[0]))
                                : Text("{} nodes from '{}' to '{}'", part.nodes.size(),
                                       Printable(part.nodes.front()), Printable(part.nodes.back()));
  return Text("  {}: {}, {}{}", part.name, nodes, Percent(part.share),
              part.from_cache ? ", from the cache" : "");
}

// A reason less its numbers and quoted names, which differ from layer to layer and gear to gear.
std::string Gist(const CpuNode& node) {
  std::string gist;
  bool quoted = false;
  for (const unsigned char c : node.reason) {
    if (c == '\'' || c == '`') quoted = !quoted;
    if (!quoted && std::isalpha(c) != 0) gist += static_cast<char>(c);
  }
  return gist;
}

struct Repeats {
  const CpuNode* first;
  std::vector<std::string_view> others;
  double share = 0;
};

std::vector<Repeats> GroupRepeats(const NpuOutcome& npu) {
  std::vector<Repeats> groups;
  std::map<std::pair<std::string_view, std::string>, size_t> places;
  std::map<std::pair<size_t, std::string_view>, const NpuOutcome::Gear*> first_seen_in;
  for (const NpuOutcome::Gear& gear : npu.gears) {
    for (const CpuNode& node : gear.cpu_nodes) {
      const std::string_view op = node.follows ? std::string_view() : node.op;
      const auto [place, is_new] = places.try_emplace({op, Gist(node)}, groups.size());
      if (is_new) groups.push_back({&node});
      if (first_seen_in.try_emplace({place->second, node.name}, &gear).first->second != &gear)
        continue;
      if (!is_new) groups[place->second].others.push_back(node.name);
      groups[place->second].share += node.share;
    }
  }
  std::ranges::stable_sort(groups, {}, [](const Repeats& group) {
    return std::tuple(group.first->follows, -group.share);
  });
  return groups;
}

}  // namespace

std::vector<std::string> SummariseParts(const NpuOutcome& npu) {
  std::vector<std::string> lines;
  for (const NpuOutcome::Gear& gear : npu.gears) {
    if (&gear - npu.gears.data() == kMaxGears) {
      lines.push_back(
          Text("NPU: {}; see --report", Counted(npu.gears.size() - kMaxGears, "more gear")));
      break;
    }
    lines.push_back(
        Text("NPU{}: {} of the arithmetic, in {}; {} on the CPU.",
             npu.gears.size() > 1 ? " at " + Printable(gear.shapes) : "", Percent(gear.share),
             Counted(gear.parts.size(), "part"),
             gear.cpu_nodes.empty() ? "nothing" : Counted(gear.cpu_nodes.size(), "node")));
    const size_t shown = std::min(gear.parts.size(), kMaxParts);
    for (const NpuOutcome::Part& part : std::span(gear.parts).first(shown))
      lines.push_back(PartLine(part));
    if (shown < gear.parts.size())
      lines.push_back(Text("  and {} more; see --report", gear.parts.size() - shown));
  }
  return lines;
}

std::vector<std::string> SummariseCpuNodes(const NpuOutcome& npu) {
  std::vector<std::string> lines;
  size_t shown = 0;
  size_t omitted = 0;
  for (const auto& [node, others, share] : GroupRepeats(npu)) {
    if (++shown > kMaxReasons) {
      omitted += 1 + others.size();
      continue;
    }
    lines.push_back(
        Text("  node '{}' ({}): {}", Printable(node->name), node->op, Printable(node->reason)));
    if (!node->follows) lines.push_back(Text("      {}", node->types));
    if (others.empty()) continue;
    const auto named = std::span(others).first(std::min(others.size(), kMaxNamedRepeats));
    const auto quoted = [](std::string_view name) { return Text("'{}'", Printable(name)); };
    lines.push_back(Text("      likewise at {}: {}{}", Counted(others.size(), "more node"),
                         rt2::Join(named, ", ", quoted),
                         named.size() < others.size() ? ", ..." : ""));
  }
  if (omitted > 0) lines.push_back(Text("  and {} more; see --report", omitted));
  return lines;
}

}  // namespace ge
