#include <csignal>

#include "atc/atc.h"

#ifdef OMKIT_MIMALLOC
#include <mimalloc.h>
#endif

int main(int argc, char** argv) {
#ifdef OMKIT_MIMALLOC
  // Walking a large graph is bound by page faults and TLB misses.
  mi_option_enable(mi_option_large_os_pages);
#endif
  // Past a limit on file size, a write should fail with a message, not kill the process.
  std::signal(SIGXFSZ, SIG_IGN);
  return atc::Main({argv + 1, argv + argc});
}
