#include "runtime_rt2/acl/exception_hook.h"

#include <cstdio>
#include <string>
#include <utility>

#include "runtime_rt2/device/blame.h"

namespace rt2::acl {
namespace {

// It lasts as long as the callback, because the tensors' memory may not last longer.
struct FailedRun {
  static constexpr std::string_view kName = "exception info";
  static constexpr aclError kBadHandle = ACL_ERROR_INVALID_PARAM;
  uint32_t stream_id;
  uint32_t task_id;
  aclError status;
  std::string nodes;
  std::vector<TensorDesc> inputs;
  std::vector<TensorDesc> outputs;
};

// HandleMutex guards both.
aclrtExceptionInfoCallback hook = nullptr;
uint32_t last_task_id = 0;

const FailedRun& FailedRunOf(uint32_t device_id, uint32_t stream_id, uint32_t task_id) {
  for (const auto& [handle, run] : Handles<FailedRun>::All()) {
    if (device_id == 0 && run.stream_id == stream_id && run.task_id == task_id) return run;
  }
  throw Refusal(ACL_ERROR_INVALID_PARAM,
                "device {} has no failed task {} in stream {}; ask within the exception callback",
                device_id, task_id, stream_id);
}

}  // namespace

bool HasExceptionHook() {
  const std::lock_guard lock(HandleMutex());
  return hook != nullptr;
}

void CallExceptionHook(const std::exception& failure, uint32_t stream_id,
                       std::vector<TensorDesc> inputs, std::vector<TensorDesc> outputs) {
  std::unique_lock lock(HandleMutex());
  const aclrtExceptionInfoCallback callback = hook;
  if (callback == nullptr) return;
  const auto* of_step = dynamic_cast<const StepError*>(&failure);
  auto* info = Handles<FailedRun>::Add<aclrtExceptionInfo>(
      {stream_id, ++last_task_id, RememberException(), of_step != nullptr ? of_step->nodes() : "",
       std::move(inputs), std::move(outputs)});
  lock.unlock();
  Guarded([&] { callback(info); });  // What it throws must not hide the run's failure.
  lock.lock();
  Handles<FailedRun>::Remove(info);
}

}  // namespace rt2::acl

using namespace rt2::acl;
using FailedRuns = Handles<FailedRun>;

aclError aclrtSetExceptionInfoCallback(aclrtExceptionInfoCallback callback) {
  return Locked([&] { hook = callback; });
}

uint32_t aclrtGetDeviceIdFromExceptionInfo(const aclrtExceptionInfo* info) {
  return Locked([&] { FailedRuns::Get(info); }) == ACL_SUCCESS ? 0 : UINT32_MAX;
}

uint32_t aclrtGetStreamIdFromExceptionInfo(const aclrtExceptionInfo* info) {
  return LockedOr(UINT32_MAX, [&] { return FailedRuns::Get(info).stream_id; });
}

uint32_t aclrtGetTaskIdFromExceptionInfo(const aclrtExceptionInfo* info) {
  return LockedOr(UINT32_MAX, [&] { return FailedRuns::Get(info).task_id; });
}

uint32_t aclrtGetErrorCodeFromExceptionInfo(const aclrtExceptionInfo* info) {
  return LockedOr(UINT32_MAX, [&] { return FailedRuns::Get(info).status; });
}

aclError aclmdlCreateAndGetOpDesc(uint32_t deviceId, uint32_t streamId, uint32_t taskId,
                                  char* opName, size_t opNameLen, aclTensorDesc** inputDesc,
                                  size_t* numInputs, aclTensorDesc** outputDesc,
                                  size_t* numOutputs) {
  return Locked([&] {
    const FailedRun& run = FailedRunOf(deviceId, streamId, taskId);
    std::snprintf(NotNull(opName, "opName"), opNameLen, "%s", run.nodes.c_str());
    *NotNull(numInputs, "numInputs") = run.inputs.size();
    *NotNull(numOutputs, "numOutputs") = run.outputs.size();
    NotNull(inputDesc, "inputDesc");
    NotNull(outputDesc, "outputDesc");
    *inputDesc = AddDescList(run.inputs);
    *outputDesc = AddDescList(run.outputs);
  });
}
