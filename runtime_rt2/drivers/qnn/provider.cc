#include "runtime_rt2/drivers/qnn/provider.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <unordered_map>
#include <utility>

namespace rt2::drivers {
namespace {

constexpr const char* kProvider = "QNNExecutionProvider";

// Qualcomm's library for x86-64 holds a simulator, and that for Arm drives the hardware.
#ifdef __x86_64__
constexpr bool kSimulated = true;
#else
constexpr bool kSimulated = false;
#endif

thread_local std::string first_logged_error;

void Log(void* /*context*/, OrtLoggingLevel /*level*/, const char* /*category*/, const char* /*id*/,
         const char* /*place*/, const char* message) {
  if (first_logged_error.empty()) first_logged_error = message;
}

// ONNX Runtime would otherwise report to Microsoft as it starts, before any call could turn that
// off. setenv may free the list of variables while another thread reads it, so this makes a new
// one.
void DisableTelemetry() {
  if (secure_getenv("ORT_DISABLE_TELEMETRY") != nullptr) return;
  static char setting[] = "ORT_DISABLE_TELEMETRY=1";
  auto& variables = *new std::vector<char*>{setting};
  for (char** each = environ; each != nullptr && *each != nullptr; ++each)
    variables.push_back(*each);
  variables.push_back(nullptr);
  std::atomic_ref(environ).store(variables.data());
}

void LoadOnnxRuntime(const std::string& path) {
  DisableTelemetry();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) {
    throw std::runtime_error(std::string(dlerror()) +  // NOLINT(concurrency-mt-unsafe)
                             "; install the wheel of onnxruntime for this machine");
  }
  const OrtApiBase& base = *reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  const OrtApi* api = base.GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    throw std::runtime_error("'" + path + "' is ONNX Runtime " + base.GetVersionString() +
                             "; install 1." + std::to_string(ORT_API_VERSION) + " or later");
  }
  Ort::InitApi(api);
}

std::vector<Ort::ConstEpDevice> DevicesOf(const Ort::Env& environment) {
  std::vector<Ort::ConstEpDevice> devices = environment.GetEpDevices();
  std::erase_if(devices, [](const Ort::ConstEpDevice& device) {
    return std::string_view(device.EpName()) != kProvider ||
           device.Device().Type() == OrtHardwareDeviceType_GPU;
  });
  return devices;
}

QnnLibraries LoadLibraries() {
  QnnLibraries libraries = FindQnnLibraries();
  LoadOnnxRuntime(libraries.onnxruntime);
  // The provider would report this only with the first part, as if that were at fault.
  if (dlopen(libraries.backend.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    throw std::runtime_error(std::string(dlerror()) +  // NOLINT(concurrency-mt-unsafe)
                             "; install the whole wheel of onnxruntime-qnn for this machine");
  }
  return libraries;
}

}  // namespace

QnnProvider::QnnProvider() : libraries_(LoadLibraries()) {
  try {
    environment_ = Ort::Env(ORT_LOGGING_LEVEL_ERROR, "omkit", Log, nullptr);
    // A program that uses the same ONNX Runtime may have registered it already.
    if (DevicesOf(environment_).empty())
      environment_.RegisterExecutionProviderLibrary(kProvider, libraries_.provider);
    devices_ = DevicesOf(environment_);
  } catch (const Ort::Exception& error) {
    throw std::runtime_error(std::string(error.what()) +
                             "; install versions of onnxruntime and onnxruntime-qnn that match");
  }
  if (devices_.empty()) {
    throw std::runtime_error(
        "Qualcomm's provider finds no NPU; run the model on a Snapdragon, or in the simulator on "
        "x86-64");
  }
}

const char* QnnProvider::hardware() const {
  return kSimulated ? "Qualcomm's simulator, whose times say nothing of a device" : "Hexagon NPU";
}

Ort::Session QnnProvider::OpenSession(std::string_view model, const std::string& chip) {
  first_logged_error.clear();
  Ort::SessionOptions options;
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  // Its other format has not been checked, and could hide in a field of this one.
  options.AddConfigEntry("session.load_model_format", "ONNX");
  // Its own CPU has nothing to do, and so needs neither threads nor memory.
  options.SetIntraOpNumThreads(1).DisableCpuMemArena().DisableMemPattern();
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_ERROR);
  std::unordered_map<std::string, std::string> settings = {{"backend_path", libraries_.backend},
                                                           {"offload_graph_io_quantization", "0"}};
  if (kSimulated && !chip.empty()) settings["soc_model"] = chip;
  options.AppendExecutionProvider_V2(environment_, devices_, settings);
  return {environment_, model.data(), model.size(), options};
}

void ThrowExplained(const Ort::Exception& error) {
  std::string message = error.what();
  const std::string logged = std::exchange(first_logged_error, "");
  if (message.find(logged) == std::string::npos) message += " (" + logged + ")";
  throw std::runtime_error(message);
}

}  // namespace rt2::drivers
