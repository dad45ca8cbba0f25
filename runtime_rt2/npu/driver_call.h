// Keeps calls out of the drivers while the process exits. A vendor's library destroys its static
// objects then, and would crash under a thread that still runs a model.
#pragma once

#include <mutex>

namespace rt2 {

// Exit waits for it to end.
class DriverCall {
 public:
  // `first` stands for one kind of call to one driver.
  explicit DriverCall(std::once_flag& first);
  DriverCall(const DriverCall&) = delete;
  DriverCall& operator=(const DriverCall&) = delete;
  ~DriverCall();

  // If not, the process is exiting, and the call must not be made.
  bool admitted() const { return admitted_; }
  void RequireAdmitted() const;

 private:
  std::once_flag& first_;
  bool admitted_;
};

}  // namespace rt2
