#include "runtime_rt2/acl/ledger.h"

#include <acl/omkit.h>

#include <iterator>
#include <utility>

#include "runtime_rt2/acl/per_process.h"
#include "runtime_rt2/acl/status.h"

namespace rt2::acl {

Ledger& Ledger::Instance() {
  // Never destroyed, as streams may still run at exit.
  static auto& instance = *new PerProcess<Ledger>();
  return instance.Get();
}

uint64_t Ledger::Open() {
  const std::lock_guard lock(mutex_);
  return open_.try_emplace(open_.end(), ++last_)->first;
}

// A stream closes its tasks in order, so an object is handed on at most once for each stream.
void Ledger::Close(uint64_t task) {
  std::vector<Kept> all;  // Dropped after the lock.
  const std::lock_guard lock(mutex_);
  // A child that the task itself forked has no record of it.
  if (const auto closed = open_.extract(task)) all = std::move(closed.mapped());
  for (Kept& kept : all) HandOn(kept, task);
}

uint64_t Ledger::last() {
  const std::lock_guard lock(mutex_);
  return last_;
}

void Ledger::Keep(std::shared_ptr<void> object, uint64_t since) {
  Kept kept{std::move(object), since};
  const std::lock_guard lock(mutex_);
  HandOn(kept, last_);
}

void Ledger::HandOn(Kept& kept, uint64_t task) {
  const auto latest = std::make_reverse_iterator(open_.upper_bound(task));
  if (latest != open_.rend() && latest->first > kept.since)
    latest->second.push_back(std::move(kept));
}

}  // namespace rt2::acl

using namespace rt2::acl;

uint64_t omkitRtLastTask() { return Ledger::Instance().last(); }

aclError omkitRtReleaseAfterTasks(uint64_t since, aclrtCallback release, void* object) {
  return Guarded([&] { Ledger::Instance().Keep({object, NotNull(release, "release")}, since); });
}
