#include "runtime_rt2/npu/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include <bit>
#include <functional>
#include <map>
#include <memory>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/npu/driver_path.h"

namespace rt2 {
namespace {

constexpr uint32_t kMostAlignment = 4096;

[[noreturn]] void Refuse(std::string_view name, std::string_view reason) {
  throw Error(Code::kUnsupported, "cannot open the device '{}': {}", name, reason);
}

const OmkitDriver& LoadTable(std::string_view name, const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) {
    Refuse(name, Text("{}; install the libraries that its driver needs, and name their folder in "
                      "LD_LIBRARY_PATH",
                      dlerror()));  // NOLINT(concurrency-mt-unsafe): glibc's is per thread.
  }
  const auto* table = static_cast<const OmkitDriver*>(dlsym(library, "omkit_driver"));
  if (table == nullptr) {
    Refuse(name,
           Text("'{}' is not a driver; define `omkit_driver` in it, as omkit_driver.h says", path));
  }
  if (table->version != OMKIT_DRIVER_VERSION) {
    Refuse(name, Text("'{}' was built for version {} of omkit_driver.h, and this runtime has "
                      "version {}; build the driver with this runtime's header",
                      path, table->version, int{OMKIT_DRIVER_VERSION}));
  }
  if (table->load == nullptr || table->run == nullptr)
    Refuse(name, Text("the table in '{}' is incomplete; set both `load` and `run`", path));
  if (table->alignment > kMostAlignment || std::popcount(table->alignment) > 1) {
    Refuse(name, Text("'{}' asks for an alignment of {}; set it to 0, or a power of two up to {}",
                      path, table->alignment, kMostAlignment));
  }
  return *table;
}

struct OpenDrivers {
  std::mutex mutex;
  std::map<std::string, Driver*, std::less<>> by_name;
};

OpenDrivers& Drivers() {
  static OpenDrivers& drivers = *[] {
    // A child would otherwise wait for ever for a thread that was opening a driver.
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&Drivers().mutex); });
    return new OpenDrivers();
  }();
  return drivers;
}

}  // namespace

Driver& Driver::Open(std::string_view name) {
  auto& [mutex, by_name] = Drivers();
  const std::lock_guard lock(mutex);
  auto found = by_name.find(name);
  if (found == by_name.end()) {
    const std::string path = DriverPath(name);
    std::once_flag first;
    const DriverCall call(first);
    call.RequireAdmitted();
    found = by_name.emplace(name, new Driver(name, path)).first;
  }
  found->second->RefuseIfInherited();
  return *found->second;
}

bool Driver::IsOpen(std::string_view name) {
  auto& [mutex, by_name] = Drivers();
  const std::lock_guard lock(mutex);
  return by_name.contains(name);
}

Driver::Driver(std::string_view name, const std::string& path)
    : name_(name), table_(LoadTable(name, path)), generation_(ProcessGeneration()) {
  const char* hardware = nullptr;
  if (const char* failure = table_.open != nullptr ? table_.open(&hardware) : nullptr)
    Refuse(name, failure);
  hardware_ = hardware != nullptr ? hardware : name_;
}

bool Driver::inherited() const { return generation_ != ProcessGeneration(); }

void Driver::RefuseIfInherited() const {
  if (!inherited()) return;
  throw Error(Code::kUnsupported,
              "the device '{}' was opened before this process was forked, and does not work in a "
              "child; fork before loading the model, or start the child with exec or 'spawn'",
              name_);
}

}  // namespace rt2
