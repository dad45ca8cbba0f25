#include <csignal>

#include "atc/atc.h"

int main(int argc, char** argv) {
  // Past a limit on file size, a write should fail with a message, not kill the process.
  std::signal(SIGXFSZ, SIG_IGN);
  return atc::Main({argv + 1, argv + argc});
}
