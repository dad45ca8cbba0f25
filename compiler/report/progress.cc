#include "compiler/report/progress.h"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime_rt2/base/text.h"

namespace ge {

class Progress::Ticker {
 public:
  void Show(std::string activity) {
    const std::scoped_lock lock(mutex_);
    activity_ = std::move(activity);
  }

 private:
  static constexpr int kSecondsBetweenRepeats = 10;

  void Run(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    std::string shown;
    for (int seconds = 1;; ++seconds) {
      wake_.wait_for(lock, stop, std::chrono::seconds(1), [] { return false; });
      if (stop.stop_requested()) return;
      if (activity_.empty() || (activity_ == shown && seconds % kSecondsBetweenRepeats != 0))
        continue;
      shown = activity_;
      std::fputs(rt2::Text("[{:>3} s] {}\n", seconds, shown).c_str(), stderr);
    }
  }

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::string activity_ = "loading plug-ins";
  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

Progress::Progress()
    : on_terminal_(isatty(STDERR_FILENO) != 0),
      ticker_(on_terminal_ ? std::make_unique<Ticker>() : nullptr) {}
Progress::~Progress() = default;

void Progress::Show(std::string activity) {
  if (ticker_ != nullptr) ticker_->Show(on_terminal_ ? std::move(activity) : "");
}

void Progress::ShowEverywhere(std::string activity) {
  if (ticker_ == nullptr) ticker_ = std::make_unique<Ticker>();
  ticker_->Show(std::move(activity));
}

}  // namespace ge
