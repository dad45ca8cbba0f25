#include "runtime_rt2/acl/stream.h"

#include <memory>
#include <utility>

#include "runtime_rt2/acl/ledger.h"
#include "runtime_rt2/acl/status.h"

namespace rt2::acl {
namespace {

std::exception_ptr FailureOf(const std::function<void()>& task) {
  try {
    task();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

Deadline DeadlineIn(int32_t milliseconds) {
  if (milliseconds == -1) return std::nullopt;
  if (milliseconds < 0) {
    throw Refusal(ACL_ERROR_RT_PARAM_INVALID,
                  "the timeout is {}; give milliseconds, or -1 for none", milliseconds);
  }
  return std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
}

TaskQueue::TaskQueue(const TaskQueue* inherited) {
  if (inherited == nullptr) return;
  failure_ = inherited->failure_;
  if (inherited->finished_ == inherited->enqueued_) return;
  failure_ = std::make_exception_ptr(
      Refusal(ACL_ERROR_GE_FAILURE,
              "the stream's work was unfinished at fork, and goes on only in the parent; call "
              "aclrtSynchronizeStream before fork"));
}

TaskQueue::~TaskQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void TaskQueue::Enqueue(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable()) thread_ = std::thread(&TaskQueue::Serve, this);
  tasks_.emplace_back(Ledger::Instance().Open(), std::move(task));
  ++enqueued_;
  changed_.notify_all();
}

Arrival TaskQueue::Mark() {
  const auto mark =
      std::make_shared<std::packaged_task<std::chrono::steady_clock::time_point()>>([this] {
        const std::lock_guard lock(mutex_);
        if (failure_) std::rethrow_exception(failure_);
        return std::chrono::steady_clock::now();
      });
  Arrival arrival = mark->get_future();
  Enqueue([mark] { (*mark)(); });
  return arrival;
}

void TaskQueue::Wait(Deadline deadline) {
  std::unique_lock lock(mutex_);
  const auto is_done = [this, last = enqueued_] { return finished_ >= last; };
  if (!deadline) {
    changed_.wait(lock, is_done);
  } else if (!changed_.wait_until(lock, *deadline, is_done)) {
    throw Refusal(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT,
                  "the stream did not finish in time; its work goes on");
  }
}

std::exception_ptr TaskQueue::TakeFailure() {
  const std::lock_guard lock(mutex_);
  return std::exchange(failure_, nullptr);
}

bool TaskQueue::IsIdle() {
  const std::lock_guard lock(mutex_);
  return finished_ == enqueued_;
}

void TaskQueue::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    auto [number, task] = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    const std::exception_ptr failure = FailureOf(std::exchange(task, nullptr));
    Ledger::Instance().Close(number);
    lock.lock();
    if (!failure_) failure_ = failure;
    ++finished_;
    changed_.notify_all();
  }
}

}  // namespace rt2::acl
