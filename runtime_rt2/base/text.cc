#define FMT_HEADER_ONLY
#include "runtime_rt2/base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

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

}  // namespace

std::string FormatArguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string Suggestion(std::string_view name, std::span<const std::string> candidates) {
  const std::string* nearest = nullptr;
  size_t limit = std::max<size_t>(3, (name.size() / 2) + 1);
  for (const std::string& candidate : candidates) {
    if (const size_t distance = EditDistance(name, candidate); distance < limit) {
      nearest = &candidate;
      limit = distance;
    }
  }
  return nearest != nullptr ? Text("; did you mean '{}'?", *nearest) : "";
}

}  // namespace rt2
