#include "runtime_rt2/device/device.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/process.h"
#include "runtime_rt2/format/plan_generated.h"

namespace rt2 {

DataType Stream::StoredType(const fb::View& view) const {
  return static_cast<DataType>(view.dtype());
}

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
      throw Error(Code::kInvalidArgument, "unknown device '{}'; use 'cpu' or 'cuda'", name);
    }
    throw Error(Code::kUnsupported,
                "this runtime has no CUDA device; build it where nvcc and cuDNN are installed, or "
                "use the device 'cpu'");
  }
  // Never closed: tensors in the device's memory may outlive every model.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* open = library != nullptr ? dlsym(library, "rt2_open_device") : nullptr;
  if (open == nullptr) {
    throw Error(Code::kUnsupported,
                "cannot load the device '{}': {}; install the libraries that it needs and name "
                "their folder in LD_LIBRARY_PATH, or use the device 'cpu'",
                name, dlerror());  // NOLINT(concurrency-mt-unsafe): glibc's is per thread.
  }
  return *reinterpret_cast<decltype(&rt2_open_device)>(open)();
}

}  // namespace rt2
