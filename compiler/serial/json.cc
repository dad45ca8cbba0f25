#include "compiler/serial/json.h"

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace ge {
namespace {

using nlohmann::json;
using rt2::Code;
using rt2::Error;

class RepeatedKeyCheck {
 public:
  bool operator()(int depth, json::parse_event_t event, const json& parsed) {
    using Event = json::parse_event_t;
    RequireShallowJson(depth);
    if (event == Event::object_start || event == Event::array_start) {
      open_.emplace_back();
    } else if (event == Event::key) {
      open_.back().key = parsed.get<std::string>();
    } else {
      if (event != Event::value) open_.pop_back();
      if (!open_.empty()) Add(open_.back(), parsed);
    }
    return true;
  }

 private:
  struct Container {
    std::optional<std::string> key;  // Of the value that is being read; an array has none.
    std::map<std::string, json> members;
  };

  static void Add(Container& container, const json& value) {
    if (!container.key || container.members.emplace(*container.key, value).first->second == value)
      return;
    throw Error(Code::kInvalidArgument, "the key '{}' is given twice; keep one", *container.key);
  }

  std::vector<Container> open_;
};

}  // namespace

json ParseHandWrittenJson(std::string_view text, std::string_view where) {
  try {
    return json::parse(text, RepeatedKeyCheck(), /*allow_exceptions=*/true,
                       /*ignore_comments=*/true);
  } catch (const json::exception& error) {
    throw Error(Code::kInvalidArgument, "{}: it is not valid JSON: {}", where, error.what());
  } catch (const Error& error) {
    throw Error(error.code(), "{}: {}", where, error.what());
  }
}

}  // namespace ge
