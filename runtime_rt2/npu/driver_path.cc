#include "runtime_rt2/npu/driver_path.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <system_error>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/process.h"

namespace rt2 {
namespace {

constexpr std::string_view kPrefix = "libomkit_driver_";
constexpr std::string_view kSuffix = ".so";

std::vector<std::string> Folders() {
  // A set-user-ID program must not load code of its caller's choosing.
  const char* path = secure_getenv("RT2_DRIVER_PATH");
  std::vector<std::string> folders = Split(path != nullptr ? path : "", ':');
  std::erase(folders, "");
  for (const std::string& folder : folders) {
    if (folder.starts_with('/')) continue;
    throw Error(Code::kInvalidArgument,
                "RT2_DRIVER_PATH has the relative folder '{}'; give its absolute path", folder);
  }
  folders.push_back(LibraryFolder());
  return folders;
}

std::set<std::string> DriversIn(const std::vector<std::string>& folders) {
  std::set<std::string> names;
  for (const std::string& folder : folders) {
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
      const std::string file = entry.path().filename();
      if (file.starts_with(kPrefix) && file.ends_with(kSuffix))
        names.insert(file.substr(kPrefix.size(), file.size() - kPrefix.size() - kSuffix.size()));
    }
  }
  return names;
}

}  // namespace

bool IsDriverName(std::string_view name) {
  return !name.empty() && name != "cpu" && name != "cuda" &&
         std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) || c == '_'; });
}

std::string DriverPath(std::string_view name) {
  const std::vector<std::string> folders = Folders();
  const std::string file = Text("{}{}{}", kPrefix, name, kSuffix);
  for (const std::string& folder : folders) {
    std::string path = Text("{}/{}", folder, file);
    if (IsDriverName(name) && access(path.c_str(), F_OK) == 0) return path;
  }
  if (name == "qnn") {
    throw Error(Code::kUnsupported,
                "this runtime has no driver for the device 'qnn'; build it with './build.sh npu', "
                "or name the folder of {} in RT2_DRIVER_PATH",
                file);
  }
  const std::set<std::string> drivers = DriversIn(folders);
  throw Error(
      Code::kUnsupported, "unknown device '{}'; use 'cpu' or 'cuda'{}{}", name,
      Join(drivers, "", [](const std::string& each) { return Text(" or '{}'", each); }),
      IsDriverName(name) ? Text(", or name the folder of {} in RT2_DRIVER_PATH", file) : "");
}

}  // namespace rt2
