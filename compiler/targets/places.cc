#include "compiler/targets/places.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <vector>

#include "compiler/plugins/discovery.h"
#include "compiler/python/bridge_loader.h"
#include "compiler/python/installation.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"

namespace ge {
namespace {

namespace fs = std::filesystem;
using rt2::Code;
using rt2::Error;

bool IsOurAtc(const fs::path& program) {
  try {
    return program.filename() == "atc" &&
           rt2::MappedFile(program).text().find("atc (omkit) ") != std::string_view::npos;
  } catch (const Error&) {
    return false;  // A program need not be readable.
  }
}

// Its name may have a tag, as stem.cpython-311-x86_64-linux-gnu.so has.
std::string ExtensionModule(const fs::path& stem) {
  const std::string start = stem.string() + ".";
  std::string found;
  std::error_code absent;
  for (const fs::path& path : fs::directory_iterator(stem.parent_path(), absent)) {
    if (path.native().starts_with(start) && path.extension() == ".so")
      found = std::max(found, path.native());
  }
  return found;
}

}  // namespace

std::vector<std::string> ModuleFolders() {
  std::vector<std::string> folders = rt2::Split(rt2::Environment("PYTHONPATH"), ':');
  try {
    for (const std::string& folder : IdentifyPython().site_folders) folders.push_back(folder);
  } catch (const Error& error) {
    if (error.code() != Code::kNoPython) throw;  // A build of hits needs none.
  }
  return folders;
}

std::string FindTarget(const std::string& name) {
  std::error_code absent;
  if (name.ends_with(".py") || name.find('/') != std::string::npos) {
    const fs::path path = fs::canonical(name, absent);
    if (!absent && IsPlugin(path)) return path;
    throw Error(Code::kInvalidArgument,
                "--target={}: there is no such .py file, or folder with an __init__.py", name);
  }
  std::map<std::string, fs::path> targets;
  const auto look = [&](const std::string& search_path, const char* source, bool may_be_absent) {
    for (const fs::path& path : PluginsOnPath(search_path, source, may_be_absent))
      targets.emplace(path.stem(), path);
  };
  look(rt2::Environment("ATC_TARGET_PATH"), "ATC_TARGET_PATH", false);
  for (const fs::path& path : PluginsInFolder(PackageFolder() + "/targets"))
    targets.emplace(path.stem(), path);
  if (!targets.contains(name)) {
    for (const std::string& folder : ModuleFolders())
      look(fs::path(folder) / "ge_targets", "Python's path", true);
  }
  if (const auto found = targets.find(name); found != targets.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& [known, path] : targets) names.push_back(known);
  throw Error(Code::kInvalidArgument,
              "--target={}: there is no such target. Install it, give the path of its .py file, or "
              "choose one of {}{}",
              name, rt2::Join(names), rt2::Suggestion(name, names));
}

std::string FindPackage(const std::string& name) {
  std::error_code absent;
  std::string bare_folder;  // A namespace package, which any other kind of module comes before.
  for (const std::string& folder : ModuleFolders()) {
    const fs::path package = fs::path(folder) / name;
    if (fs::exists(package / "__init__.py", absent)) return package;
    if (std::string module = ExtensionModule(package); !module.empty()) return module;
    if (const std::string module = package.string() + ".py"; fs::exists(module, absent))
      return module;
    if (bare_folder.empty() && fs::is_directory(package, absent)) bare_folder = package;
  }
  return bare_folder;
}

std::string FindVendorProgram(const std::string& name) {
  for (const std::string& folder : rt2::Split(rt2::Environment("PATH"), ':')) {
    const fs::path program = fs::path(folder) / name;
    if (!folder.empty() && IsProgram(program) && !IsOurAtc(program)) return program;
  }
  return "";
}

}  // namespace ge
