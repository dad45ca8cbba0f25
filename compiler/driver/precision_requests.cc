#include "compiler/driver/precision_requests.h"

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <utility>

#include "compiler/driver/ascend_flags.h"
#include "compiler/ir/text_file.h"
#include "compiler/model_io/flag_syntax.h"
#include "compiler/serial/json.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/spelling.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Text;
using rt2::Trim;
using enum PrecisionRequest::Kind;

// Reads one flag. Its requests lack only their `flag`.
using Requests = std::vector<PrecisionRequest>;
using Reader = std::function<Requests(const std::string& value, const std::string& flag)>;

constexpr std::string_view kTypePrefix = "OpType::";

std::vector<std::string> LinesOf(const std::string& path, const std::string& flag) {
  std::vector<std::string> lines = SplitList(ReadTextFile(path, flag), '\n');
  std::erase_if(lines, [](const std::string& line) { return line.starts_with('#'); });
  return lines;
}

PrecisionRequest NodeOrType(std::string_view name) {
  if (!name.starts_with(kTypePrefix)) return {kNode, std::string(Trim(name))};
  return {kOpType, std::string(Trim(name.substr(kTypePrefix.size())))};
}

Requests ReadKeepDtype(const std::string& path, const std::string& flag) {
  Requests requests;
  for (const std::string& line : LinesOf(path, flag)) {
    PrecisionRequest& request = requests.emplace_back(NodeOrType(line));
    request.must_exist = request.kind == kNode;
  }
  return requests;
}

// GE has more modes than matter here, so only a near miss of a precise one is a mistake.
bool IsAmong(std::string_view mode, const std::vector<std::string>& precise,
             const std::string& flag) {
  if (std::ranges::count(precise, mode) > 0) return true;
  const std::string correction = rt2::Correction(mode, precise);
  if (correction.empty()) return false;
  throw Error(Code::kInvalidArgument, "{}: there is no mode '{}'{}", flag, mode, correction);
}

// Lines of NAME=MODE, under [ByOpType] or [ByNodeName].
Requests ReadOpModes(const std::string& path, const std::string& flag) {
  const std::vector<std::string> precise = {"high_precision", "enable_float_32_execution"};
  Requests requests;
  PrecisionRequest::Kind kind = kOpType;
  for (const std::string& whole_line : LinesOf(path, flag)) {
    const std::string_view line =
        Trim(std::string_view(whole_line).substr(0, whole_line.find_first_of("#;")));
    if (line.empty()) continue;
    const size_t equals = line.rfind('=');
    if (line == "[ByOpType]" || line == "[ByNodeName]") {
      kind = line == "[ByOpType]" ? kOpType : kNode;
    } else if (equals == std::string::npos) {
      throw Error(Code::kInvalidArgument,
                  "{}: '{}' should be NAME=MODE, [ByOpType] or [ByNodeName]", flag, line);
    } else if (IsAmong(Trim(line.substr(equals + 1)), precise, flag)) {
      requests.push_back({kind, std::string(Trim(line.substr(0, equals)))});
    }
  }
  return requests;
}

// An op on the black list keeps its precision, and one that leaves the white list may.
Requests ReadMixList(const std::string& path, const std::string& flag) {
  const nlohmann::json lists = ParseHandWrittenJson(ReadTextFile(path, flag), flag);
  const auto require = [&](bool holds) {
    if (holds) return;
    throw Error(Code::kInvalidArgument, "{}: it must have the form {}", flag,
                R"({"black-list": {"to-add": ["Conv2D"]}, "white-list": {"to-remove": []}})");
  };
  Requests requests;
  require(lists.is_object());
  for (const auto& [list, edits] : lists.items()) {
    require((list == "black-list" || list == "white-list" || list == "gray-list") &&
            edits.is_object());
    for (const auto& [edit, types] : edits.items()) {
      require((edit == "to-add" || edit == "to-remove") && types.is_array());
      for (const nlohmann::json& type : types) {
        require(type.is_string());
        if ((list == "black-list" && edit == "to-add") ||
            (list == "white-list" && edit == "to-remove")) {
          requests.push_back({kOpType, type.get<std::string>()});
        }
      }
    }
  }
  return requests;
}

// Lines of NODE::InputDtype:A,B,OutputDtype:C, or OpType::TYPE:InputDtype:...
Requests ReadCustomTypes(const std::string& path, const std::string& flag) {
  Requests requests;
  for (std::string line : LinesOf(path, flag)) {
    const size_t types = std::min(line.find("InputDtype:"), line.find("OutputDtype:"));
    if (types == std::string::npos) {
      throw Error(Code::kInvalidArgument,
                  "{}: '{}' should be NODE::InputDtype:float32,OutputDtype:float32", flag, line);
    }
    const std::string name = line.substr(0, line.find_last_not_of(": \t", types - 1) + 1);
    std::ranges::replace(line, ':', ',');
    const auto is_wide = [](const std::string& type) {
      return type == "float" || type == "float32" || type == "double";
    };
    if (std::ranges::any_of(SplitList(line.substr(types), ','), is_wide))
      requests.push_back(NodeOrType(name));
  }
  return requests;
}

Requests ReadImplementationMode(const std::string& mode, const std::string& types) {
  if (types.empty() || mode.ends_with("_for_all")) return {{kAll}};
  Requests requests;
  for (const std::string& type : SplitList(types, ',')) requests.push_back({kOpType, type});
  return requests;
}

}  // namespace

bool AsksForPrecision(const CompileOptions& options, std::string_view flag) {
  const bool narrows = options.precision != Precision::kOrigin || !options.target.name.empty() ||
                       options.budget.max_error.has_value();
  if (!narrows || AscendFlagValue(options, flag).empty()) return false;
  if (flag == "op_select_implmode" || flag == "optypelist_for_implmode") {
    const std::string mode = AscendFlagValue(options, "op_select_implmode");
    return IsAmong(mode, {"high_precision", "high_precision_for_all"},
                   "--op_select_implmode=" + mode);
  }
  return flag == "op_precision_mode" || flag == "modify_mixlist" || flag == "customize_dtypes";
}

std::vector<PrecisionRequest> ReadPrecisionRequests(const CompileOptions& options) {
  Requests all;
  const auto add = [&](std::string_view name, const std::string& value, const Reader& read) {
    const std::string flag = Text("--{}={}", name, value);
    const bool is_passed_on = TargetsAscend(options) && name != "keep_dtype";
    for (PrecisionRequest& request : read(value, flag)) {
      request.flag = flag;
      // A target never sees the names of nodes.
      request.stays_on_cpu = request.kind == kNode || (request.kind == kOpType && !is_passed_on);
      all.push_back(std::move(request));
    }
  };
  const auto add_if_asked = [&](std::string_view name, const Reader& read) {
    if (AsksForPrecision(options, name)) add(name, AscendFlagValue(options, name), read);
  };
  if (!options.keep_dtype.empty()) add("keep_dtype", options.keep_dtype, ReadKeepDtype);
  add_if_asked("op_precision_mode", ReadOpModes);
  add_if_asked("modify_mixlist", ReadMixList);
  add_if_asked("customize_dtypes", ReadCustomTypes);
  add_if_asked("op_select_implmode", [&](const std::string& mode, const std::string&) {
    return ReadImplementationMode(mode, AscendFlagValue(options, "optypelist_for_implmode"));
  });
  return all;
}

}  // namespace ge
