#include "compiler/python/bridge_loader.h"

#include <dlfcn.h>

#include <filesystem>
#include <map>
#include <string_view>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/process.h"

namespace ge {
namespace {

namespace fs = std::filesystem;
using rt2::Code;
using rt2::Error;

using VersionFunction = const char* (*)();

VersionFunction LoadedVersionFunction() {
  return reinterpret_cast<VersionFunction>(dlsym(RTLD_DEFAULT, "Py_GetVersion"));
}

// Maps each ABI to a path. A bridge is named like _bridge.cpython-311-x86_64-linux-gnu.so.
std::map<std::string, std::string> InstalledBridges() {
  constexpr std::string_view kPrefix = "_bridge.cpython-";
  std::map<std::string, std::string> bridges;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(PackageFolder(), unreadable)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kPrefix) || !name.ends_with(".so")) continue;
    const std::string rest = name.substr(kPrefix.size());
    bridges[rest.substr(0, rest.find_first_of("-."))] = entry.path();
  }
  return bridges;
}

}  // namespace

std::string PackageFolder() { return fs::weakly_canonical(rt2::LibraryFolder()).parent_path(); }

PythonBuild PythonInProcess() {
  const std::string banner = LoadedVersionFunction()();  // "3.11.2 (main, ...".
  const size_t dot = banner.find('.');
  const std::string major = banner.substr(0, dot);
  const std::string minor = std::to_string(std::stoi(banner.substr(dot + 1)));
  const bool free_threaded = banner.find("free-threading") != std::string::npos;
  return {.executable = "in this process",
          .version = major + "." + minor,
          .abi = major + minor + (free_threaded ? "t" : "")};
}

std::string FindBridge(const PythonBuild& python) {
  const std::map<std::string, std::string> bridges = InstalledBridges();
  if (const auto found = bridges.find(python.abi); found != bridges.end()) return found->second;
  const std::string installed =
      rt2::Join(bridges, ", ", [](const auto& bridge) { return "cp" + bridge.first; });
  throw Error(
      Code::kNoPython,
      "Python {} ({}) has no bridge in {}, which holds {}. Install omkit for that Python "
      "(python{} -m pip install omkit; 3.10 or later) and use its atc, or set ATC_PYTHON to "
      "a Python that has a bridge",
      python.version, python.executable, PackageFolder(),
      bridges.empty() ? "none" : "one for " + installed, python.version);
}

void LoadLibpython(const PythonBuild& python) {
  // A second libpython would crash, so a program that links one must be given that version.
  if (LoadedVersionFunction() != nullptr) {
    const PythonBuild linked = PythonInProcess();
    if (linked.abi == python.abi) return;
    throw Error(
        Code::kNoPython,
        "this program holds libpython {}, but {} is Python {}; set ATC_PYTHON to a Python {}",
        linked.version, python.executable, python.version, linked.version);
  }
  for (const std::string& path : python.library_paths) {
    if (!fs::exists(path)) continue;
    // Global, because extension modules expect Python's symbols from the process.
    if (dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr) return;
    throw Error(Code::kNoPython, "cannot load the library of {}: {}", python.executable, dlerror());
  }
  throw Error(
      Code::kNoPython,
      "{} has no shared library (looked for {}). Install it (on Debian: sudo apt-get install "
      "libpython{}), or run pyatc, which takes atc's flags and needs none",
      python.executable, rt2::Join(python.library_paths), python.version);
}

const Bridge& LoadBridge(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Error(Code::kNoPython, "cannot load the Python bridge: {}; install omkit again",
                dlerror());
  }
  const auto* table = static_cast<const BridgeExport*>(dlsym(library, kBridgeSymbol));
  if (table == nullptr || table->version != kBridgeVersion) {
    throw Error(
        Code::kNoPython,
        "{} is version {} of the Python bridge, but this compiler needs version {}; install "
        "omkit again",
        path, table == nullptr ? 0 : table->version, kBridgeVersion);
  }
  return *table->bridge;
}

}  // namespace ge
