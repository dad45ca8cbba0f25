#include "python/gil/without_gil.h"

#include <unistd.h>

namespace ge::gil {

void SignalPoller::Poll() {
  // Handlers run only on the main thread, so the others need not compete for the GIL.
  if (gettid() != getpid()) return;
  const pybind11::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

}  // namespace ge::gil
