#include "compiler/report/explanation.h"

#include <algorithm>

#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using rt2::Text;

constexpr size_t kMostExplained = 25;
constexpr size_t kMostWarned = 3;

void AddMisses(const std::vector<Miss>& misses, size_t most, size_t omitted,
               std::vector<std::string>& lines) {
  const size_t shown = std::min(misses.size(), most);
  for (size_t i = 0; i < shown; ++i) {
    const Miss& miss = misses[i];
    lines.push_back(Text("  {} at {}: {}",
                         miss.kind == Miss::Kind::kNearMiss ? "stopped" : "skipped", miss.node,
                         miss.reason));
    if (!miss.source.empty()) lines.push_back(Text("      pattern: {}", miss.source));
  }
  if (const size_t rest = misses.size() - shown + omitted; rest > 0) {
    lines.push_back(Text("  and {} more; see --report", rest));
  }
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
                                         Counted(report.fusions.size(), "fusion"))};
  AddMisses(report.misses, kMostExplained, report.omitted_misses, lines);
  if (std::ranges::any_of(report.misses, IsUnread)) lines.emplace_back(kUnreadRemedy);
  if (report.misses.empty() && report.fusions.empty()) {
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
  std::vector<std::string> lines = {
      Text("Warning: pass '{}' skipped {}{} that differed from its pattern.", pass.name,
           unread.size() == FuseReport::kMostMisses ? "at least " : "",
           Counted(unread.size(), "match"))};
  AddMisses(unread, kMostWarned, 0, lines);
  lines.emplace_back(kUnreadRemedy);
  return lines;
}

}  // namespace ge
