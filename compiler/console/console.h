// What a compile tells its user.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ge {

// One line on standard output, written at once so that it keeps its place among Python's. It may
// quote a model, so all that could steer a terminal is escaped, but for line feeds and tabs.
void PrintLine(std::string_view line);

struct Printed {
  bool to_stderr;
  std::string bytes;
};
void Print(const Printed& piece);

// While one lives, what its thread prints waits, in case the work has to be done again.
class HeldOutput {
 public:
  HeldOutput();
  HeldOutput(const HeldOutput&) = delete;
  HeldOutput& operator=(const HeldOutput&) = delete;
  ~HeldOutput();  // Prints what has not been dropped.

  void Drop() { pieces_.clear(); }

 private:
  std::vector<Printed> pieces_;
  std::vector<Printed>* outer_;
};

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError, kNull };

// As in GE, the log is shown only when ASCEND_SLOG_PRINT_TO_STDOUT is 1.
class Log {
 public:
  explicit Log(LogLevel level);

  // Logs a finished stage with the time since the last one.
  void Stage(std::string_view what);

 private:
  bool shown_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace ge
