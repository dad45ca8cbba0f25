#include <csignal>

#include "atc/atc.h"

#ifdef OMKIT_MIMALLOC
#include <mimalloc.h>

namespace {

// Walking a large graph is bound by page faults and TLB misses. This runs ahead of the libraries'
// constructors, since mimalloc maps its first memory for them.
void UseLargePages() { mi_option_enable(mi_option_large_os_pages); }
[[gnu::used, gnu::section(".preinit_array")]] void (*use_large_pages)() = UseLargePages;

}  // namespace
#endif

int main(int argc, char** argv) {
  // Past a limit on file size, a write should fail with a message, not kill the process.
  std::signal(SIGXFSZ, SIG_IGN);
  // A reader that has seen enough, such as head, must not cost the OM.
  std::signal(SIGPIPE, SIG_IGN);
  return atc::Main({argv + 1, argv + argc});
}
