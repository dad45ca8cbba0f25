#define FMT_HEADER_ONLY
#include "runtime_rt2/base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

#include "runtime_rt2/base/spelling.h"

namespace rt2 {
namespace {

bool SameLetter(unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); }

size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (SameLetter(letter, to[j - 1]) ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string SuggestBelow(size_t limit, std::string_view name,
                         std::span<const std::string> candidates) {
  const std::string* nearest = nullptr;
  for (const std::string& candidate : candidates) {
    if (const size_t distance = EditDistance(name, candidate); distance < limit) {
      nearest = &candidate;
      limit = distance;
    }
  }
  return nearest != nullptr ? Text("; did you mean '{}'?", *nearest) : "";
}

}  // namespace

std::string FormatArguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlank) + 1 - first);
}

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string Suggestion(std::string_view name, std::span<const std::string> candidates) {
  return SuggestBelow(std::max<size_t>(3, (name.size() / 2) + 1), name, candidates);
}

std::string Correction(std::string_view name, std::span<const std::string> candidates) {
  // Two letters that have changed places are two edits.
  return SuggestBelow(name.size() < 6 ? 2 : 3, name, candidates);
}

}  // namespace rt2
