#include "compiler/model_io/flag_syntax.h"

#include <algorithm>
#include <charconv>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

std::string_view Trim(std::string_view text, std::string_view unwanted = " \t\r\n") {
  const size_t first = text.find_first_not_of(unwanted);
  if (first == std::string_view::npos) return "";
  return text.substr(first, text.find_last_not_of(unwanted) + 1 - first);
}

int64_t ParseSize(std::string_view flag, std::string_view text, int64_t least) {
  text = Trim(text);
  int64_t size = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), size);
  if (problem != std::errc() || end != text.end() || size < least || size > kSizeBounds.max) {
    throw Error(Code::kInvalidArgument,
                "--{}: '{}' is not a size; give a whole number from {} to {}", flag, text, least,
                kSizeBounds.max);
  }
  return size;
}

Bounds ParseRange(std::string_view flag, std::string_view text) {
  const size_t tilde = text.find('~');
  if (tilde == std::string_view::npos) {
    const int64_t size = ParseSize(flag, text, -1);
    return size == -1 ? kSizeBounds : Bounds{size, size};
  }
  const int64_t most = ParseSize(flag, text.substr(tilde + 1), -1);
  const Bounds range = {ParseSize(flag, text.substr(0, tilde), 0),
                        most == -1 ? kSizeBounds.max : most};
  if (range.min > range.max) {
    throw Error(Code::kInvalidArgument, "--{}: the range '{}' is empty; write low~high", flag,
                text);
  }
  return range;
}

// Unlike SplitList's, an empty item here is a size left out, and so an error.
template <class Parse>
auto ParseEach(std::string_view text, Parse parse) {
  std::vector<decltype(parse(text))> items;
  while (!text.empty()) {
    const size_t comma = std::min(text.find(','), text.size());
    items.push_back(parse(text.substr(0, comma)));
    text = Trim(text.substr(std::min(comma + 1, text.size())));
  }
  return items;
}

}  // namespace

std::vector<std::string> SplitList(std::string_view text, char separator) {
  std::vector<std::string> items;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    if (const auto item = Trim(text.substr(start, end - start)); !item.empty())
      items.emplace_back(item);
    start = end + 1;
  }
  return items;
}

Ints ParseSizes(std::string_view flag, std::string_view text, int64_t least) {
  return ParseEach(Trim(text), [&](std::string_view item) { return ParseSize(flag, item, least); });
}

std::vector<InputShape> ParseInputShapes(std::string_view flag, std::string_view text) {
  std::vector<InputShape> shapes;
  for (const std::string_view item : SplitList(text, ';')) {
    // Names may hold colons, and sizes do not.
    const size_t colon = item.rfind(':');
    if (colon == std::string_view::npos || colon == 0) {
      throw Error(Code::kInvalidArgument,
                  "--{}: '{}' names no input; write NAME:1,3,224,224;OTHER:-1,8", flag, item);
    }
    const std::string name(Trim(item.substr(0, colon)));
    if (std::ranges::count(shapes, name, &InputShape::name) > 0) {
      throw Error(Code::kInvalidArgument, "--{} names '{}' twice; keep one", flag, name);
    }
    shapes.push_back(
        {name, ParseEach(Trim(item.substr(colon + 1), " \t[]"),
                         [&](std::string_view size) { return ParseRange(flag, size); })});
  }
  return shapes;
}

Node& InputNamed(const Graph& graph, std::string_view flag, std::string_view name) {
  std::vector<std::string> names;
  for (Node* input : graph.InputNodes()) {
    if (input->name() == name) return *input;
    names.push_back(input->name());
  }
  throw Error(Code::kInvalidArgument, "--{}: the model has no input '{}'; its inputs are {}{}",
              flag, name, rt2::Join(names), rt2::Suggestion(name, names));
}

}  // namespace ge
