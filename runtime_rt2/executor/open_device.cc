#include "runtime_rt2/executor/open_device.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/process.h"
#include "runtime_rt2/device/library.h"
#include "runtime_rt2/npu/driver_path.h"

namespace rt2 {
namespace {

[[noreturn]] void RejectLibrary(std::string_view name, const std::string& path,
                                std::string_view built_for) {
  throw Error(Code::kUnsupported,
              "cannot load the device '{}': '{}' was built for {}, and this runtime is {}; install "
              "both from one build of omkit, or use the device 'cpu'",
              name, path, built_for, std::string_view(kDeviceInterface));
}

// Calls nothing of the library's unless it was built for this runtime.
Device& OpenLibrary(std::string_view name, const std::string& path) {
  // Never closed: tensors in the device's memory may outlive every model.
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    const std::string cause = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is per thread.
    if (const size_t at = cause.find("undefined symbol");
        at != std::string::npos && cause.find("rt2", at) != std::string::npos) {
      RejectLibrary(name, path, Text("another runtime ({})", cause.substr(at)));
    }
    throw Error(Code::kUnsupported,
                "cannot load the device '{}': {}; install the libraries that it needs and name "
                "their folder in LD_LIBRARY_PATH, or use the device 'cpu'",
                name, cause);
  }
  const auto* library = static_cast<const DeviceLibrary*>(dlsym(handle, "rt2_device_library"));
  if (library == nullptr) RejectLibrary(name, path, "an older runtime, if for any");
  if (std::string_view(library->interface) != kDeviceInterface) {
    RejectLibrary(name, path, Text("the runtime {}", library->interface));
  }
  return library->open();
}

}  // namespace

std::string DeviceNameOrDefault(std::string_view name) {
  if (!name.empty()) return std::string(name);
  const std::string chosen = Environment("RT2_DEVICE");
  return chosen.empty() ? "cpu" : chosen;
}

Device& OpenDevice(std::string_view name) {
  if (name == "cpu") return CpuDevice();
  const std::string path = Text("{}/librt2_{}.so", LibraryFolder(), name);
  const bool plain = std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c); });
  if (!plain || access(path.c_str(), F_OK) != 0) {
    if (name != "cuda") {
      DriverPath(name);
      return CpuDevice();
    }
    throw Error(Code::kUnsupported,
                "this runtime has no CUDA device; build it where nvcc and cuDNN are installed, or "
                "use the device 'cpu'");
  }
  return OpenLibrary(name, path);
}

}  // namespace rt2
