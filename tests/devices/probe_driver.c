/* The example's driver, with counters that a test can read, and faults that it can ask for. The
 * tests build it against the installed header, and choose its table with -DTABLE=FIELDS. */
#include <omkit_driver.h>
#include <stdatomic.h>
#include <threads.h>

#define omkit_driver example_driver
#include "docs/examples/driver/acme.c" /* NOLINT(bugprone-suspicious-include) */
#undef omkit_driver

#ifndef TABLE
#define TABLE
#endif

atomic_long opens, loads, unloads, running, most_running, pause_ns;
_Atomic(const void*) last_input, last_output;
/* Each is the message to fail with, or null. */
const char *open_failure, *load_failure, *run_failure;

static const char* CountedOpen(const char** hardware) {
  ++opens;
  return open_failure != NULL ? open_failure : example_driver.open(hardware);
}

static const char* CountedLoad(OmkitPart* part) {
  const char* failure = load_failure != NULL ? load_failure : example_driver.load(part);
  if (failure == NULL) ++loads;
  return failure;
}

static const char* WatchedRun(const OmkitPart* part, const void* const* inputs,
                              void* const* outputs) {
  if (run_failure != NULL) return run_failure;
  last_input = inputs[0];
  last_output = outputs[0];
  const long now = ++running;
  if (now > most_running) most_running = now;
  if (pause_ns > 0) thrd_sleep(&(struct timespec){.tv_nsec = pause_ns}, NULL);
  --running;
  return example_driver.run(part, inputs, outputs);
}

static void CountedUnload(OmkitPart* part) {
  (void)part;
  ++unloads;
}

const OmkitDriver omkit_driver = {.version = OMKIT_DRIVER_VERSION,
                                  .open = CountedOpen,
                                  .load = CountedLoad,
                                  .run = WatchedRun,
                                  .unload = CountedUnload,
                                  TABLE};
