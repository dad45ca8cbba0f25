#include "compiler/report/dumps.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

struct FormatNames {
  std::string_view name;
  std::string_view prefix;
  std::string_view suffix;
};

// In the order of DumpFormat.
constexpr std::array<FormatNames, 3> kFormats = {{{"onnx", "ge_onnx", "pbtxt"},
                                                  {"ge_proto", "ge_proto", "txt"},
                                                  {"readable", "ge_readable", "txt"}}};

DumpFormat FormatNamed(std::string_view name) {
  const auto* found = std::ranges::find(kFormats, name, &FormatNames::name);
  if (found == kFormats.end()) {
    throw Error(Code::kInvalidArgument,
                "DUMP_GRAPH_FORMAT has '{}'; it takes ge_proto, onnx and readable, joined by |",
                name);
  }
  return static_cast<DumpFormat>(found - kFormats.begin());
}

std::string EnvironmentOr(const char* name, const char* otherwise) {
  const std::string value = rt2::Environment(name);
  return value.empty() ? otherwise : value;
}

// A stage may hold a pass's name, which may be anything.
std::string AsFileName(std::string_view stage) {
  std::string name(stage.substr(0, 100));
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

}  // namespace

GraphDumper::GraphDumper() {
  const std::string detail = EnvironmentOr("DUMP_GE_GRAPH", "0");
  if (detail == "0") return;
  if (detail != "1" && detail != "2" && detail != "3") {
    throw Error(
        Code::kInvalidArgument,
        "DUMP_GE_GRAPH is '{}'; it takes 1 (everything), 2 (no weights) or 3 (topology only)",
        detail);
  }
  detail_ = static_cast<DumpDetail>(detail[0] - '0');
  for (const std::string& name :
       rt2::Split(EnvironmentOr("DUMP_GRAPH_FORMAT", "ge_proto|onnx"), '|')) {
    formats_.push_back(FormatNamed(rt2::Trim(name)));
  }
  levels_ = EnvironmentOr("DUMP_GRAPH_LEVEL", "2");
  const std::string path = rt2::Environment("DUMP_GRAPH_PATH");
  if (!path.empty()) folder_ = rt2::Text("{}/pid_{}_deviceid_0/", path, getpid());
}

bool GraphDumper::Wants(std::string_view stage, Level level) const {
  if (levels_ == "1") return true;
  if (levels_ == "2") return level != Level::kDetail;
  if (levels_ == "3") return level == Level::kLast;
  if (levels_ == "4") return level == Level::kFirst;
  return std::ranges::any_of(rt2::Split(levels_, '|'), [&](const std::string& fragment) {
    return !fragment.empty() && stage.find(fragment) != std::string_view::npos;
  });
}

std::vector<std::string> GraphDumper::EarlierFiles() const {
  std::vector<std::string> paths;
  for (const DumpFormat format : formats_) {
    const FormatNames& names = kFormats.at(static_cast<size_t>(format));
    const std::string pattern = rt2::Text("{}_[0-9][0-9]*_*.{}", names.prefix, names.suffix);
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(folder_ + ".", absent)) {
      const std::string name = entry.path().filename();
      if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) paths.push_back(folder_ + name);
    }
  }
  return paths;
}

void GraphDumper::Dump(const Graph& graph, std::string_view stage, Level level) const {
  if (formats_.empty() || !Wants(stage, level)) return;
  const int number = next_number++;
  for (const DumpFormat format : formats_) {
    const FormatNames& names = kFormats.at(static_cast<size_t>(format));
    rt2::WriteFileAtomically(rt2::Text("{}{}_{:05}_{}.{}", folder_, names.prefix, number,
                                       AsFileName(stage), names.suffix),
                             DumpGraph(graph, format, detail_));
  }
}

}  // namespace ge
