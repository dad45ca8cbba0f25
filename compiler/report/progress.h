#pragma once

#include <memory>
#include <string>

namespace ge {

// Once a compile has taken a second, says on standard error what it is doing, if that is a
// terminal. It writes whole lines, since passes may print at any moment.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Show(std::string activity);
  // For work that may take minutes, which a log file should tell of too.
  void ShowEverywhere(std::string activity);

 private:
  class Ticker;
  bool on_terminal_;
  std::unique_ptr<Ticker> ticker_;
};

}  // namespace ge
