// How both modules do long native work.
#pragma once

#include <pybind11/pybind11.h>

#include <exception>
#include <type_traits>

#include "runtime_rt2/base/interruption.h"

namespace ge::gil {

// Runs Python's signal handlers during native work.
class SignalPoller final : public rt2::Interruptible {
  void Poll() override;
};

// Returns work(). Other threads run meanwhile, and what a signal handler raises, such as
// KeyboardInterrupt, stops the work and is raised from here.
template <class Work>
std::invoke_result_t<Work> WithoutGil(const Work& work) {
  const SignalPoller poller;
  try {
    auto result = [&] {
      const pybind11::gil_scoped_release released;
      const rt2::Busy busy(true);
      return work();
    }();
    if (!poller.cause()) return result;
  } catch (const std::exception&) {
    // On its way here the interruption may have become some other failure.
    if (!poller.cause()) throw;
  }
  std::rethrow_exception(poller.cause());
}

// For a module's initialisation: daemon threads then stop before exit destroys what they use.
inline void ParkThreadsAtExit() { Py_AtExit(rt2::ParkBusyThreads); }

}  // namespace ge::gil
