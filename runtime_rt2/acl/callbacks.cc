// A stream hands each callback to the thread that has subscribed to it.
#include <acl/omkit.h>
#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <utility>

#include "runtime_rt2/acl/context.h"
#include "runtime_rt2/acl/per_process.h"
#include "runtime_rt2/acl/status.h"

namespace rt2::acl {
namespace {

using Report = std::packaged_task<void()>;

class Mailboxes {
 public:
  explicit Mailboxes(const Mailboxes* /*inherited*/) {}

  // Never destroyed, as threads may still wait on it at exit.
  static Mailboxes& Instance() {
    static auto& instance = *new PerProcess<Mailboxes>();
    return instance.Get();
  }

  void Post(uint64_t thread, Report report) {
    const std::lock_guard lock(mutex_);
    reports_.emplace(thread, std::move(report));
    posted_.notify_all();
  }

  void WaitFor(std::future<void> done) {
    std::unique_lock lock(mutex_);
    const auto has_run = [&] {
      return done.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    };
    ran_.wait(lock, [&] { return !is_waiting_ || has_run(); });
    if (has_run()) done.get();
  }

  void StopWaiting() {
    const std::lock_guard lock(mutex_);
    is_waiting_ = false;
    ran_.notify_all();
  }

  void NoteRun() {
    const std::lock_guard lock(mutex_);
    ran_.notify_all();
  }

  Report Take(uint64_t thread, int32_t milliseconds) {
    std::unique_lock lock(mutex_);
    const auto has_report = [&] { return reports_.contains(thread); };
    if (milliseconds < 0) {
      posted_.wait(lock, has_report);
    } else if (!posted_.wait_for(lock, std::chrono::milliseconds(milliseconds), has_report)) {
      throw Refusal(ACL_ERROR_RT_REPORT_TIMEOUT, "no callback came within {} ms", milliseconds);
    }
    return std::move(reports_.extract(reports_.lower_bound(thread)).mapped());
  }

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable ran_;
  bool is_waiting_ = true;
  std::multimap<uint64_t, Report> reports_;  // Those of a thread keep their order.
};

}  // namespace
}  // namespace rt2::acl

using namespace rt2::acl;

aclError aclrtSubscribeReport(uint64_t threadId, aclrtStream stream) {
  return Locked([&] {
    Stream& target = *StreamOf(stream);
    if (target.subscriber)
      throw Refusal(ACL_ERROR_RT_PARAM_INVALID, "the stream has a subscriber already");
    target.subscriber = threadId;
  });
}

aclError aclrtUnSubscribeReport(uint64_t threadId, aclrtStream stream) {
  return Locked([&] {
    Stream& target = *StreamOf(stream);
    if (target.subscriber != threadId) {
      throw Refusal(ACL_ERROR_RT_PARAM_INVALID, "thread {} has not subscribed to the stream",
                    threadId);
    }
    target.subscriber.reset();
  });
}

aclError aclrtLaunchCallback(aclrtCallback fn, void* userData, aclrtCallbackBlockType blockType,
                             aclrtStream stream) {
  return Locked([&] {
    NotNull(fn, "the callback");
    Stream& target = *StreamOf(stream);
    if (!target.subscriber) {
      throw Refusal(ACL_ERROR_RT_PARAM_INVALID,
                    "no thread runs this stream's callbacks; call aclrtSubscribeReport first");
    }
    target.Enqueue([=, thread = *target.subscriber] {
      Report report([=] { fn(userData); });
      std::future<void> done = report.get_future();
      Mailboxes::Instance().Post(thread, std::move(report));
      if (blockType == ACL_CALLBACK_BLOCK) Mailboxes::Instance().WaitFor(std::move(done));
    });
  });
}

aclError aclrtProcessReport(int32_t timeout) {
  return Guarded([&] {
    Mailboxes::Instance().Take(pthread_self(), timeout)();
    Mailboxes::Instance().NoteRun();
  });
}

void omkitRtStopWaitingForCallbacks() { Mailboxes::Instance().StopWaiting(); }
