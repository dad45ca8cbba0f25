#include "compiler/plugins/discovery.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>

#include "compiler/python/runtime_manager.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

namespace fs = std::filesystem;
using rt2::Code;
using rt2::Error;

bool IsPythonFile(const fs::path& path) {
  std::error_code unreadable;
  return path.extension() == ".py" && fs::is_regular_file(path, unreadable);
}

std::vector<fs::path> PluginsOnVariable(Plugin::Kind kind) {
  const bool ops = kind == Plugin::Kind::kOps;
  const char* variable = ops ? "ASCEND_CUSTOM_OPP_PATH" : "ASCEND_GE_PY_PASS_PATH";
  return PluginsOnPath(rt2::Environment(variable), variable, ops);
}

}  // namespace

bool IsPlugin(const fs::path& path) {
  return IsPythonFile(path) || IsPythonFile(path / "__init__.py");
}

std::vector<fs::path> PluginsInFolder(const fs::path& folder) {
  std::error_code failure;
  const fs::directory_iterator entries(folder, failure);
  if (failure) throw Error(Code::kIo, "cannot list {}: {}", folder.string(), failure.message());
  std::vector<fs::path> found;
  for (const fs::path& path : entries) {
    // Editors and archivers leave files such as .#pass.py and ._pass.py behind.
    const char first = path.filename().string().front();
    if (first == '_' || first == '.') continue;
    if (IsPlugin(path)) found.push_back(path);
  }
  std::sort(found.begin(), found.end());
  return found;
}

std::vector<fs::path> PluginsOnPath(std::string_view search_path, std::string_view source,
                                    bool skip_unusable) {
  std::vector<fs::path> found;
  for (const std::string& entry : rt2::Split(search_path, ':')) {
    if (entry.empty()) continue;
    std::error_code failure;
    const fs::path folder = fs::canonical(fs::absolute(entry).parent_path(), failure);
    const fs::path path = (folder / fs::path(entry).filename()).lexically_normal();
    if (fs::is_directory(entry, failure)) {
      for (const fs::path& plugin : PluginsInFolder(path)) found.push_back(plugin);
    } else if (IsPythonFile(entry)) {
      found.push_back(path);
    } else if (skip_unusable && path.extension() != ".py") {
      continue;
    } else if (failure) {
      throw Error(Code::kIo, "{} lists '{}', which cannot be read: {}", source, entry,
                  failure.message());
    } else {
      throw Error(Code::kInvalidArgument, "{} lists '{}', which is neither a .py file nor a folder",
                  source, entry);
    }
  }
  return found;
}

std::vector<Plugin> PluginFiles(Plugin::Kind kind, std::string_view search_path) {
  const bool ops = kind == Plugin::Kind::kOps;
  std::vector<Plugin> plugins;
  std::set<fs::path> seen;
  for (const auto& paths :
       {PluginsOnPath(search_path, ops ? "--py_op_path" : "--py_pass_path", false),
        PluginsOnVariable(kind)}) {
    for (const fs::path& path : paths) {
      if (seen.insert(fs::canonical(path)).second) plugins.push_back({kind, path});
    }
  }
  return plugins;
}

std::vector<Plugin> DiscoverPlugins(Plugin::Kind kind, std::string_view search_path) {
  std::vector<Plugin> plugins = PluginFiles(kind, search_path);
  if (!GePythonRuntimeManager::InterpreterIsPristine() &&
      GePythonRuntimeManager::Python().ProgramHas(kind)) {
    plugins.push_back({kind, ""});
  }
  return plugins;
}

}  // namespace ge
