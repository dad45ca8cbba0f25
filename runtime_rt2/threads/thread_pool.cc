#include "runtime_rt2/threads/thread_pool.h"

#include "runtime_rt2/threads/job.h"
#include "runtime_rt2/threads/runtime.h"

namespace rt2 {

void ThreadPool::Submit(int64_t tasks, const void* closure, TaskFunction function) const {
  const auto threads = static_cast<int>(std::min<int64_t>(tasks, limit_));
  Runtime::Caller(size_).Run({tasks, threads, closure, function});
}

}  // namespace rt2
