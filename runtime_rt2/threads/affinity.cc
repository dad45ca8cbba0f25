#include "runtime_rt2/threads/affinity.h"

#include <sched.h>
#include <unistd.h>

#include "runtime_rt2/base/host.h"

namespace rt2 {
namespace {

bool GetProcessAffinity(cpu_set_t& allowed) {
  cpu_set_t of_main;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
      sched_getaffinity(getpid(), sizeof of_main, &of_main) != 0)
    return false;
  CPU_OR(&allowed, &allowed, &of_main);
  return true;
}

}  // namespace

void LeaveCpu(int cpu, int threads) {
  cpu_set_t allowed;
  if (cpu < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
      CPU_COUNT(&allowed) < threads)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(cpu, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

int ProcessCpus() {
  cpu_set_t allowed;
  return GetProcessAffinity(allowed) ? CPU_COUNT(&allowed) : AffinityCpus();
}

void WidenAffinity(int threads) {
  cpu_set_t allowed;
  if (AffinityCpus() < threads && GetProcessAffinity(allowed))
    sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace rt2
