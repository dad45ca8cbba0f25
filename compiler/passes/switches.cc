#include "compiler/passes/switches.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>

#include "compiler/console/console.h"
#include "compiler/ir/text_file.h"
#include "compiler/serial/json.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/spelling.h"

namespace ge {
namespace {

using nlohmann::json;
using rt2::Code;
using rt2::Error;
using rt2::Text;

constexpr const char* kAll = "ALL";

class LayerReader {
 public:
  explicit LayerReader(std::span<const std::string> names) : names_(names) {}

  // "P:on;Q:off"
  void ReadList(std::string_view list, const std::string& where) {
    for (const std::string& entry : rt2::Split(list, ';')) {
      if (rt2::Trim(entry).empty()) continue;
      const size_t colon = entry.rfind(':');
      if (colon == std::string::npos) {
        throw Error(Code::kInvalidArgument, "{}: '{}' should be PassName:on or PassName:off", where,
                    rt2::Trim(entry));
      }
      Set(entry.substr(0, colon), entry.substr(colon + 1), where);
    }
  }

  void ReadFile(const std::string& path) {
    const std::string where = Text("--fusion_switch_file={}", path);
    const std::string text = ReadTextFile(path, where);
    if (rt2::Trim(text).find_first_of("{/") == 0) return ReadJson(text, where);
    size_t number = 0;
    for (const std::string& line : rt2::Split(text, '\n'))
      ReadList(line.substr(0, line.find('#')), Text("{}, line {}", where, ++number));
  }

  const std::map<std::string, bool>& switches() const { return switches_; }

  void NoteForeignNames(std::string_view flag) const {
    if (foreign_.empty()) return;
    PrintLine(Text("Note: {} names {}, which no pass here is called.", flag, rt2::Join(foreign_)));
  }

 private:
  void Set(std::string_view name_text, std::string_view state_text, const std::string& where) {
    const std::string name(rt2::Trim(name_text));
    std::string state(rt2::Trim(state_text));
    std::ranges::transform(state, state.begin(), [](unsigned char c) { return std::tolower(c); });
    if (state != "on" && state != "off") {
      throw Error(Code::kInvalidArgument, "{}: '{}' must be on or off, not '{}'", where, name,
                  rt2::Trim(state_text));
    }
    if (name == kAll || std::ranges::binary_search(names_, name)) {
      switches_[name] = state == "on";
      return;
    }
    // Files that were written for GE name its own passes, so only a near miss is a mistake.
    const std::string correction = rt2::Correction(name, names_);
    if (name.empty() || !correction.empty() || name == "all" || name == "All") {
      throw Error(Code::kInvalidArgument, "{}: there is no pass named '{}'{}", where, name,
                  correction.empty() ? "; write a pass's name, or ALL" : correction);
    }
    foreign_.insert(name);
  }

  void ReadJson(std::string_view text, const std::string& where) {
    const json document = ParseHandWrittenJson(text, where);
    const auto require = [&](bool holds) {
      if (holds) return;
      throw Error(Code::kInvalidArgument, "{}: it must have the form {}", where,
                  R"({"Switch": {"GraphFusion": {"PassName": "off"}}})");
    };
    require(document.contains("Switch") && document["Switch"].is_object());
    // Beside it may stand a remark, but no switch that has slipped out.
    for (const auto& [key, value] : document.items()) {
      require(key == "Switch" || !(value.is_object() || value == "on" || value == "off"));
    }
    for (const auto& [section, entries] : document["Switch"].items()) {
      require((section == "GraphFusion" || section == "UBFusion") && entries.is_object());
      for (const auto& [name, state] : entries.items()) {
        require(state.is_string());
        // No pass here is a buffer fusion, so ALL of those are none.
        if (section == "GraphFusion" || name != kAll) Set(name, state.get<std::string>(), where);
      }
    }
  }

  std::span<const std::string> names_;
  std::map<std::string, bool> switches_;
  std::set<std::string> foreign_;
};

}  // namespace

void RequirePassNamed(const std::string& name, std::span<const std::string> names,
                      const std::string& where) {
  if (std::ranges::binary_search(names, name)) return;
  const std::string suggestion = rt2::Suggestion(name, names);
  throw Error(Code::kInvalidArgument, "{}: there is no pass named '{}'{}", where, name,
              suggestion.empty() ? "; the passes are " + rt2::Join(names) : suggestion);
}

PassSwitches::PassSwitches(const PassOptions& options, std::span<const std::string> names) {
  LayerReader flag(names);
  flag.ReadList(options.optimization_switch, "--optimization_switch");
  LayerReader file(names);
  if (!options.fusion_switch_file.empty()) file.ReadFile(options.fusion_switch_file);
  flag.NoteForeignNames("--optimization_switch");
  file.NoteForeignNames("--fusion_switch_file");
  layers_ = {flag.switches(), file.switches()};
}

bool PassSwitches::IsOn(const std::string& name) const {
  for (const std::map<std::string, bool>& layer : layers_) {
    for (const std::string& key : {name, std::string(kAll)}) {
      if (const auto found = layer.find(key); found != layer.end()) return found->second;
    }
  }
  return true;
}

bool PassSwitches::IsOnByName(const std::string& name) const {
  for (const std::map<std::string, bool>& layer : layers_) {
    if (const auto found = layer.find(name); found != layer.end()) return found->second;
  }
  return true;
}

}  // namespace ge
