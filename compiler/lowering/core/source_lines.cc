#include "compiler/lowering/core/source_lines.h"

#include <algorithm>

namespace ge {
namespace {

constexpr std::string_view kMark = " @ ";

}  // namespace

std::string WithSourceLine(std::string_view node, std::string line) {
  std::ranges::replace(line, '@', '_');
  return std::string(node).append(line.empty() ? "" : kMark).append(line);
}

std::string WithoutSourceLine(std::string_view name) {
  const size_t colon = name.find_last_not_of("0123456789");
  const bool ends_in_line = colon < name.size() - 1 && name[colon] == ':';
  return std::string(ends_in_line ? name.substr(0, name.rfind(kMark)) : name);
}

}  // namespace ge
