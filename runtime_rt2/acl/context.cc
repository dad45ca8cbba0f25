// Initialisation, the device, contexts and stream handles.
#include "runtime_rt2/acl/context.h"

#include <unistd.h>

#include <string>
#include <vector>

#include "runtime_rt2/acl/handles.h"
#include "runtime_rt2/executor/open_device.h"

namespace rt2::acl {
namespace {

struct Context {
  static constexpr std::string_view kName = "context";
  static constexpr aclError kBadHandle = ACL_ERROR_RT_CONTEXT_NULL;
  std::shared_ptr<Stream> default_stream = std::make_shared<Stream>();
};

struct StreamHandle {
  static constexpr std::string_view kName = "stream";
  static constexpr aclError kBadHandle = ACL_ERROR_RT_PARAM_INVALID;
  std::shared_ptr<Stream> stream = std::make_shared<Stream>();
};

enum class Phase : uint8_t { kNew, kInitialized, kFinalized };

Phase phase = Phase::kNew;
int device_users = 0;
aclrtContext default_context = nullptr;
thread_local aclrtContext thread_context = nullptr;

aclrtContext CurrentContext() {
  if (Handles<Context>::All().contains(thread_context)) return thread_context;
  if (default_context != nullptr) return default_context;
  throw Refusal(ACL_ERROR_RT_CONTEXT_NULL,
                "this thread has no context; call aclrtSetDevice or aclrtSetCurrentContext first");
}

void CheckDevice(int32_t device) {
  if (device != 0) {
    throw Refusal(ACL_ERROR_RT_INVALID_DEVICEID, "there is no device {}; the only one is 0, the {}",
                  device, ProgramDevice().hardware_name());
  }
  ProgramDevice();
}

// Streams are found under the lock, but waited for, and destroyed, outside it.
template <class Find>
aclError SynchronizeStreams(const Find& find, int32_t timeout = -1) {
  return Guarded([&] {
    const Deadline deadline = DeadlineIn(timeout);
    std::vector<std::shared_ptr<Stream>> streams;
    {
      const std::lock_guard lock(HandleMutex());
      find(streams);
    }
    // All first, so that a timeout loses no failure.
    for (const std::shared_ptr<Stream>& stream : streams) stream->Wait(deadline);
    std::exception_ptr first_failure;
    for (const std::shared_ptr<Stream>& stream : streams) {
      const std::exception_ptr failure = stream->TakeFailure();
      if (!first_failure) first_failure = failure;
    }
    if (first_failure) std::rethrow_exception(first_failure);
  });
}

void ListAllStreams(std::vector<std::shared_ptr<Stream>>& streams) {
  for (const auto& entry : Handles<Context>::All()) streams.push_back(entry.second.default_stream);
  for (const auto& entry : Handles<StreamHandle>::All()) streams.push_back(entry.second.stream);
}

aclError ResetDevice(int32_t device, bool for_all_users) {
  return SynchronizeStreams([&](auto& streams) {
    CheckDevice(device);
    if (device_users == 0) return;
    device_users = for_all_users ? 0 : device_users - 1;
    if (device_users > 0) return;
    ListAllStreams(streams);
    Handles<Context>::Remove(std::exchange(default_context, nullptr));
  });
}

}  // namespace

Device& ProgramDevice() {
  static Device& device = OpenDevice(DeviceNameOrDefault(""));
  return device;
}

void RequireContext() { CurrentContext(); }

const std::shared_ptr<Stream>& StreamOf(aclrtStream stream) {
  return stream == nullptr ? Handles<Context>::Get(CurrentContext()).default_stream
                           : Handles<StreamHandle>::Get(stream).stream;
}

}  // namespace rt2::acl

using namespace rt2::acl;

aclError aclInit(const char* configPath) {
  return Locked([&] {
    if (phase == Phase::kInitialized)
      throw Refusal(ACL_ERROR_REPEAT_INITIALIZE, "aclInit was called already");
    if (configPath != nullptr && *configPath != '\0' && access(configPath, R_OK) != 0) {
      throw Refusal(ACL_ERROR_INVALID_FILE, "cannot read the configuration file '{}'", configPath);
    }
    phase = Phase::kInitialized;
  });
}

aclError aclFinalize() {
  return Locked([&] {
    if (phase == Phase::kNew) throw Refusal(ACL_ERROR_UNINITIALIZE, "aclInit was never called");
    if (phase == Phase::kFinalized)
      throw Refusal(ACL_ERROR_REPEAT_FINALIZE, "aclFinalize was called already");
    phase = Phase::kFinalized;
  });
}

aclError aclrtGetVersion(int32_t* majorVersion, int32_t* minorVersion, int32_t* patchVersion) {
  return Guarded([&] {
    *NotNull(majorVersion, "majorVersion") = ACL_MAJOR_VERSION;
    *NotNull(minorVersion, "minorVersion") = ACL_MINOR_VERSION;
    *NotNull(patchVersion, "patchVersion") = ACL_PATCH_VERSION;
  });
}

const char* aclrtGetSocName() {
  const char* name = nullptr;
  Guarded([&] {
    // Never destroyed, as other threads may read it during exit.
    static const auto& known = *new std::string(ProgramDevice().hardware_name());
    name = known.c_str();
  });
  return name;
}

aclError aclrtSetDevice(int32_t deviceId) {
  return Locked([&] {
    CheckDevice(deviceId);
    if (device_users == 0) default_context = Handles<Context>::Add<void>({});
    ++device_users;
    thread_context = default_context;
  });
}

aclError aclrtResetDevice(int32_t deviceId) { return ResetDevice(deviceId, false); }
aclError aclrtResetDeviceForce(int32_t deviceId) { return ResetDevice(deviceId, true); }

aclError aclrtGetDevice(int32_t* deviceId) {
  return Locked([&] {
    RequireContext();
    *NotNull(deviceId, "deviceId") = 0;
  });
}

aclError aclrtGetDeviceCount(uint32_t* count) {
  return Guarded([&] {
    *NotNull(count, "count") = 0;
    ProgramDevice();
    *count = 1;
  });
}

aclError aclrtGetRunMode(aclrtRunMode* runMode) {
  return Guarded([&] {
    *NotNull(runMode, "runMode") = ProgramDevice().has_host_memory() ? ACL_DEVICE : ACL_HOST;
  });
}

aclError aclrtSynchronizeDevice() { return aclrtSynchronizeDeviceWithTimeout(-1); }

aclError aclrtSynchronizeDeviceWithTimeout(int32_t timeout) {
  const auto find = [](auto& streams) {
    RequireContext();
    ListAllStreams(streams);
  };
  return SynchronizeStreams(find, timeout);
}

aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId) {
  return Locked([&] {
    NotNull(context, "context");
    CheckDevice(deviceId);
    *context = thread_context = Handles<Context>::Add<void>({});
  });
}

aclError aclrtDestroyContext(aclrtContext context) {
  return SynchronizeStreams([&](auto& streams) {
    if (context != nullptr && context == default_context) {
      throw Refusal(ACL_ERROR_RT_PARAM_INVALID, "the default context ends with aclrtResetDevice");
    }
    streams.push_back(Handles<Context>::Remove(context).default_stream);
  });
}

aclError aclrtSetCurrentContext(aclrtContext context) {
  return Locked([&] {
    Handles<Context>::Get(context);
    thread_context = context;
  });
}

aclError aclrtGetCurrentContext(aclrtContext* context) {
  return Locked([&] { *NotNull(context, "context") = CurrentContext(); });
}

aclError aclrtCreateStream(aclrtStream* stream) {
  return Locked([&] {
    NotNull(stream, "stream");
    RequireContext();
    *stream = Handles<StreamHandle>::Add<void>({});
  });
}

aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t /*priority*/,
                                     uint32_t /*flag*/) {
  return aclrtCreateStream(stream);
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return SynchronizeStreams(
      [&](auto& streams) { streams.push_back(Handles<StreamHandle>::Remove(stream).stream); });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return aclrtSynchronizeStreamWithTimeout(stream, -1);
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout) {
  return SynchronizeStreams([&](auto& streams) { streams.push_back(StreamOf(stream)); }, timeout);
}

aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status) {
  return Locked([&] {
    *NotNull(status, "status") =
        StreamOf(stream)->IsIdle() ? ACL_STREAM_STATUS_COMPLETE : ACL_STREAM_STATUS_NOT_READY;
  });
}
