// Calls from native threads into a host, such as Python, that stops any thread which enters it
// while it shuts down. That would hold up whoever waits for the thread, so the calls end earlier.
#pragma once

namespace rt2 {

// Lives as long as one call.
class HostCall {
 public:
  HostCall();
  HostCall(const HostCall&) = delete;
  HostCall& operator=(const HostCall&) = delete;
  ~HostCall();

  bool is_allowed() const { return is_allowed_; }

 private:
  bool is_allowed_;
};

// Allows no more, and waits a short while for those that have begun.
void EndHostCalls();

}  // namespace rt2
