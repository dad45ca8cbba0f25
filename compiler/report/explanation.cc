#include "compiler/report/explanation.h"

#include <algorithm>
#include <map>
#include <span>
#include <tuple>

#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using rt2::Text;

constexpr size_t kMaxExplained = 25;
constexpr size_t kMaxWarned = 3;
constexpr size_t kMaxNamedRepeats = 3;

// The text less the names in its labels, as in "node '' (Relu)".
std::string WithoutNodeNames(std::string_view text) {
  constexpr std::string_view kBefore = "node '";
  std::string rest;
  while (true) {
    const size_t start = text.find(kBefore);
    const size_t end = text.find("' (", start);
    if (end == std::string_view::npos) return rest.append(text);
    rest.append(text.substr(0, start)).append(kBefore);
    text.remove_prefix(end + 1);
  }
}

// Misses that differ only in the names of nodes, as those in the layers of a model do.
std::vector<std::vector<const Miss*>> GroupRepeats(const std::vector<Miss>& misses) {
  std::vector<std::vector<const Miss*>> groups;
  std::map<std::tuple<Miss::Kind, std::string, std::string, std::string>, size_t> places;
  for (const Miss& miss : misses) {
    const auto [place, is_new] = places.try_emplace(
        {miss.kind, WithoutNodeNames(miss.node), WithoutNodeNames(miss.reason), miss.source},
        groups.size());
    (is_new ? groups.emplace_back() : groups[place->second]).push_back(&miss);
  }
  return groups;
}

std::string Repeats(std::span<const Miss* const> repeats) {
  const auto name = [](const Miss* miss) {
    const std::string& label = miss->node;
    const size_t start = std::min(label.find('\''), label.size());
    return label.substr(start, label.rfind(" (") - start);
  };
  const auto named = repeats.first(std::min(repeats.size(), kMaxNamedRepeats));
  return Text("      likewise at {}: {}{}", Counted(repeats.size(), "more node"),
              rt2::Join(named, ", ", name), named.size() < repeats.size() ? ", ..." : "");
}

void AddMisses(const std::vector<Miss>& misses, size_t most, size_t omitted,
               std::vector<std::string>& lines) {
  size_t shown = 0;
  for (const std::vector<const Miss*>& group : GroupRepeats(misses)) {
    if (++shown > most) {
      omitted += group.size();
      continue;
    }
    const Miss& miss = *group.front();
    lines.push_back(Text("  {} at {}: {}",
                         miss.kind == Miss::Kind::kNearMiss ? "stopped" : "skipped", miss.node,
                         miss.reason));
    if (!miss.source.empty()) lines.push_back(Text("      pattern: {}", miss.source));
    if (group.size() > 1) lines.push_back(Repeats(std::span(group).subspan(1)));
  }
  if (omitted > 0) lines.push_back(Text("  and {} more; see --report", omitted));
}

constexpr const char* kUnreadRemedy =
    "  Rewriting such a match could change the result. Read the attribute or constant with "
    "get_attr "
    "in a hook, or use PatternMatcherConfigBuilder().ignore_unread_differences().";

bool IsUnread(const Miss& miss) { return miss.kind == Miss::Kind::kUnreadDifference; }

}  // namespace

std::string Counted(size_t count, std::string_view noun) {
  return Text("{} {}{}", count, noun,
              count == 1                                   ? ""
              : noun.ends_with("h") || noun.ends_with("s") ? "es"
                                                           : "s");
}

std::vector<std::string> Explain(const PassOutcome& pass) {
  if (pass.status == PassOutcome::Status::kOff)
    return {Text("Pass '{}' is switched off.", pass.name)};
  const FuseReport& report = pass.report;
  std::vector<std::string> lines = {Text("Pass '{}' ({}): {}, {}.", pass.name, pass.stage,
                                         Counted(report.match_times, "match"),
                                         Counted(pass.effect_times, "fusion"))};
  AddMisses(report.misses, kMaxExplained, report.omitted_misses, lines);
  if (std::ranges::any_of(report.misses, IsUnread)) lines.emplace_back(kUnreadRemedy);
  if (report.misses.empty() && pass.effect_times == 0) {
    lines.emplace_back(
        "  Nothing came near. DUMP_GE_GRAPH=2 DUMP_GRAPH_FORMAT=readable writes the graph that it "
        "saw.");
  }
  return lines;
}

std::vector<std::string> Warnings(const PassOutcome& pass) {
  std::vector<Miss> unread = pass.report.misses;
  std::erase_if(unread, [](const Miss& miss) { return !IsUnread(miss); });
  if (unread.empty()) return {};
  std::vector<std::string> lines = {Text(
      "Warning: pass '{}' skipped {}{} that differed from its pattern.", pass.name,
      unread.size() == FuseReport::kMaxMisses ? "at least " : "", Counted(unread.size(), "match"))};
  AddMisses(unread, kMaxWarned, 0, lines);
  lines.emplace_back(kUnreadRemedy);
  return lines;
}

}  // namespace ge
