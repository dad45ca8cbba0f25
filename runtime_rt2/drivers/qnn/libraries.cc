#include "runtime_rt2/drivers/qnn/libraries.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "runtime_rt2/drivers/support.h"

namespace rt2::drivers {
namespace {

using std::filesystem::path;

std::vector<path> Folders() {
  if (const std::string named = PathInEnvironment("RT2_QNN_PATH"); !named.empty()) return {named};
  Dl_info self = {};
  dladdr(&omkit_driver, &self);
  const path own = path(self.dli_fname).parent_path();
  std::vector<path> folders = {own / "qnn"};
  // Anywhere but in a wheel, the folder two levels up may be anybody's, as /tmp is.
  const path package = std::filesystem::canonical(own).parent_path();
  if (package.filename() == "ge") folders.push_back(package.parent_path());
  return folders;
}

std::optional<QnnLibraries> FindIn(const path& folder) {
  QnnLibraries found = {.provider = folder / "onnxruntime_qnn/libonnxruntime_providers_qnn.so",
                        .backend = folder / "onnxruntime_qnn/libQnnHtp.so"};
  std::error_code absent;
  for (const auto& file :
       std::filesystem::directory_iterator(folder / "onnxruntime/capi", absent)) {
    if (file.path().filename().string().starts_with("libonnxruntime.so"))
      found.onnxruntime = std::max(found.onnxruntime, file.path().string());
  }
  for (const path file : {found.onnxruntime, found.provider, found.backend}) {
    if (!exists(file, absent)) return std::nullopt;
  }
  return found;
}

}  // namespace

QnnLibraries FindQnnLibraries() {
  const std::vector<path> folders = Folders();
  for (const path& folder : folders) {
    if (const std::optional<QnnLibraries> found = FindIn(folder)) return *found;
  }
  throw std::runtime_error(
      "Qualcomm's libraries and ONNX Runtime's are not in '" + folders.front().string() +
      "'; run './build.sh npu' or 'pip install onnxruntime-qnn', or unpack the wheels onnxruntime "
      "and onnxruntime-qnn there, or in a folder that RT2_QNN_PATH names");
}

}  // namespace rt2::drivers
