// Finds plug-ins without starting Python.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "compiler/plugins/plugin_host.h"

namespace ge {

bool IsPlugin(const std::filesystem::path& path);  // A Python file or package.
std::vector<std::filesystem::path> PluginsInFolder(const std::filesystem::path& folder);
// `source` names the flag or variable for messages.
std::vector<std::filesystem::path> PluginsOnPath(std::string_view search_path,
                                                 std::string_view source, bool skip_unusable);

// The plug-ins on `search_path` (--py_op_path or --py_pass_path), then those on the variable of
// that kind (ASCEND_CUSTOM_OPP_PATH or ASCEND_GE_PY_PASS_PATH), each once and with an absolute
// path. Throws for an entry that is missing or not Python, but for those of ASCEND_CUSTOM_OPP_PATH,
// which also lists native packages.
std::vector<Plugin> PluginFiles(Plugin::Kind kind, std::string_view search_path);
// The same. If the program that calls the compiler is Python and has itself registered something of
// that kind, a last plug-in with an empty path stands for it. Nothing about that one may be cached.
std::vector<Plugin> DiscoverPlugins(Plugin::Kind kind, std::string_view search_path);

}  // namespace ge
