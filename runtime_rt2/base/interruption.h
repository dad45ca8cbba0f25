// Lets the caller of long work stop it, as Python does for Ctrl-C.
#pragma once

#include <chrono>
#include <exception>

namespace rt2 {

// Not an Error, which callers may recover from.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

// Long work calls this between its parts. It takes a few nanoseconds.
void ThrowIfInterrupted();

// While one lives, ThrowIfInterrupted on its thread calls Poll about ten times a second.
class Interruptible {
 public:
  Interruptible();
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  virtual ~Interruptible();

  // Stops the work of this thread's innermost Interruptible, if it has one.
  static void Interrupt(std::exception_ptr cause);
  const std::exception_ptr& cause() const { return cause_; }

 private:
  friend void ThrowIfInterrupted();

  // It throws the cause to interrupt.
  virtual void Poll() = 0;

  Interruptible* outer_;
  std::exception_ptr cause_;
  std::chrono::nanoseconds next_poll_{0};
};

// Says, for its own lifetime, whether this thread is at work that needs the static objects which
// exit destroys.
class Busy {
 public:
  explicit Busy(bool busy);
  Busy(const Busy&) = delete;
  Busy& operator=(const Busy&) = delete;
  ~Busy();

 private:
  bool before_;
};

// For a host that abandons its threads at exit: parks each busy thread at its next poll, and waits
// a short while for that.
void ParkBusyThreads();

[[noreturn]] void ParkThisThread();

}  // namespace rt2
