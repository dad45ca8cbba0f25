#include "compiler/passes/registry.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

struct NativePasses {
  std::recursive_mutex mutex;  // A library registers its passes while it is being loaded.
  std::vector<PassDef> linked;
  std::vector<PassDef>* loading = nullptr;
  std::map<void*, std::vector<PassDef>> by_library;
};

NativePasses& Natives() {
  static NativePasses natives;
  return natives;
}

std::vector<PassDef> LoadLibrary(const std::string& path) {
  NativePasses& natives = Natives();
  const std::scoped_lock lock(natives.mutex);
  std::vector<PassDef> registered;
  natives.loading = &registered;
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  natives.loading = nullptr;
  if (library == nullptr) {
    throw Error(Code::kPluginFailed, "cannot load the pass library '{}': {}", path, dlerror());
  }
  return natives.by_library.try_emplace(library, std::move(registered)).first->second;
}

std::vector<std::string> LibrariesAt(const std::string& path) {
  std::error_code not_a_folder;
  const std::filesystem::directory_iterator entries(path, not_a_folder);
  if (not_a_folder) return {path};
  std::vector<std::string> libraries;
  for (const auto& entry : entries) {
    if (entry.path().extension() == ".so") libraries.push_back(entry.path());
  }
  std::ranges::sort(libraries);
  return libraries;
}

std::string Whence(const std::string& origin) {
  return origin.empty() ? "this program" : rt2::Text("'{}'", origin);
}

}  // namespace

void RegisterPass(PassDef pass) {
  // So that the standard exceptions, too, come out with the name of the pass.
  pass.run = [run = std::move(pass.run)](PassContext& context) {
    try {
      run(context);
    } catch (const Error&) {
      throw;
    } catch (const std::runtime_error& error) {
      throw Error(Code::kPluginFailed, "{}", error.what());
    } catch (const std::logic_error& error) {
      throw Error(Code::kPluginFailed, "{}", error.what());
    }
  };
  NativePasses& natives = Natives();
  const std::scoped_lock lock(natives.mutex);
  (natives.loading != nullptr ? *natives.loading : natives.linked).push_back(std::move(pass));
}

PassRegistry::PassRegistry() {
  NativePasses& natives = Natives();
  const std::scoped_lock lock(natives.mutex);
  for (const PassDef& pass : natives.linked) Add(pass);
}

void PassRegistry::Add(PassDef pass) {
  if (const auto [duplicate, is_new] = origins_.emplace(pass.name, pass.origin); !is_new) {
    throw Error(Code::kPluginFailed, "two passes are named '{}', in {} and in {}; rename one",
                pass.name, Whence(duplicate->second), Whence(pass.origin));
  }
  const std::pair place(pass.phase, pass.order);
  passes_.emplace(place, std::move(pass));
}

void PassRegistry::AddLibraries(const std::string& path) {
  for (const std::string& library : LibrariesAt(path)) {
    for (PassDef& pass : LoadLibrary(library)) {
      pass.origin = library;
      Add(std::move(pass));
    }
  }
}

std::vector<std::string> PassRegistry::SortedNames() const {
  std::vector<std::string> names;
  for (const auto& [name, origin] : origins_) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

}  // namespace ge
