// An event is a place in a stream, which the program and other streams can wait for.
#include <chrono>
#include <future>

#include "runtime_rt2/acl/context.h"
#include "runtime_rt2/acl/handles.h"
#include "runtime_rt2/base/host.h"

namespace rt2::acl {
namespace {

struct Event {
  static constexpr std::string_view kName = "event";
  static constexpr aclError kBadHandle = ACL_ERROR_RT_PARAM_INVALID;
  Arrival arrival;          // Not valid until it is recorded.
  uint64_t generation = 0;  // Of the process that recorded it.
};

bool IsPending(const Arrival& arrival) {
  return arrival.valid() && arrival.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

const Arrival& ArrivalOf(aclrtEvent handle) {
  const Event& event = Handles<Event>::Get(handle);
  if (event.generation != ProcessGeneration() && IsPending(event.arrival)) {
    throw Refusal(ACL_ERROR_GE_FAILURE,
                  "the event was pending at fork, and completes only in the parent; call "
                  "aclrtSynchronizeEvent before fork");
  }
  return event.arrival;
}

void WaitFor(const Arrival& arrival) {
  if (arrival.valid()) arrival.get();
}

std::chrono::steady_clock::time_point TimeOf(aclrtEvent event) {
  const Arrival& arrival = ArrivalOf(event);
  if (arrival.valid() && !IsPending(arrival)) return arrival.get();
  throw Refusal(ACL_ERROR_RT_PARAM_INVALID,
                "the event has no time yet; call aclrtRecordEvent and aclrtSynchronizeEvent first");
}

}  // namespace
}  // namespace rt2::acl

using namespace rt2::acl;
using Events = Handles<Event>;

aclError aclrtCreateEvent(aclrtEvent* event) {
  return Locked([&] {
    NotNull(event, "event");
    RequireContext();
    *event = Events::Add<void>({});
  });
}

aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t /*flag*/) {
  return aclrtCreateEvent(event);
}

aclError aclrtDestroyEvent(aclrtEvent event) {
  return Locked([&] { Events::Remove(event); });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return Locked([&] {
    Event& recorded = Events::Get(event);
    recorded = {StreamOf(stream)->Mark(), rt2::ProcessGeneration()};
  });
}

// Waits that are in a stream already keep their place, so this need not be queued behind them.
aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream) {
  return Locked([&] {
    StreamOf(stream);
    Events::Get(event) = {};
  });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return aclrtSynchronizeEventWithTimeout(event, -1);
}

aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t timeout) {
  return Guarded([&] {
    const Deadline deadline = DeadlineIn(timeout);
    std::unique_lock lock(HandleMutex());
    const Arrival arrival = ArrivalOf(event);
    lock.unlock();
    if (deadline && arrival.valid() && arrival.wait_until(*deadline) != std::future_status::ready)
      throw Refusal(ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, "the stream did not reach the event in time");
    WaitFor(arrival);
  });
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return Locked(
      [&] { StreamOf(stream)->Enqueue([arrival = ArrivalOf(event)] { WaitFor(arrival); }); });
}

aclError aclrtQueryEvent(aclrtEvent event, aclrtEventStatus* status) {
  return Locked([&] {
    *NotNull(status, "status") =
        IsPending(ArrivalOf(event)) ? ACL_EVENT_STATUS_NOT_READY : ACL_EVENT_STATUS_COMPLETE;
  });
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  return Locked([&] {
    *NotNull(status, "status") = IsPending(ArrivalOf(event)) ? ACL_EVENT_RECORDED_STATUS_NOT_READY
                                                             : ACL_EVENT_RECORDED_STATUS_COMPLETE;
  });
}

aclError aclrtEventElapsedTime(float* ms, aclrtEvent startEvent, aclrtEvent endEvent) {
  return Locked([&] {
    const std::chrono::duration<float, std::milli> elapsed = TimeOf(endEvent) - TimeOf(startEvent);
    *NotNull(ms, "ms") = elapsed.count();
  });
}
