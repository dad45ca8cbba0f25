#include "compiler/model_io/flag_syntax.h"

#include <algorithm>
#include <charconv>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Trim;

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
  text = Trim(text);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  std::vector<decltype(parse(text))> items;
  for (const std::string& item : rt2::Split(text, ',')) items.push_back(parse(item));
  return items;
}

}  // namespace

std::vector<std::string> SplitList(std::string_view text, char separator) {
  std::vector<std::string> items;
  for (const std::string& item : rt2::Split(text, separator)) {
    if (!Trim(item).empty()) items.emplace_back(Trim(item));
  }
  return items;
}

Ints ParseSizes(std::string_view flag, std::string_view text, int64_t least) {
  return ParseEach(text, [&](std::string_view item) { return ParseSize(flag, item, least); });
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
    shapes.push_back({name, ParseEach(item.substr(colon + 1), [&](std::string_view size) {
                        return ParseRange(flag, size);
                      })});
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
