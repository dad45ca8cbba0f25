#include "compiler/driver/console.h"

#include <cstdio>
#include <utility>

#include "runtime_rt2/base/printable.h"
#include "runtime_rt2/base/text.h"

namespace ge {

void PrintLine(std::string_view line) {
  std::puts(rt2::Printable(line, "\n\t").c_str());
  std::fflush(stdout);
}

Log::Log(LogLevel level)
    : shown_(level <= LogLevel::kInfo && rt2::Environment("ASCEND_SLOG_PRINT_TO_STDOUT") == "1") {}

void Log::Stage(std::string_view what) {
  if (!shown_) return;
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double, std::milli> taken = now - std::exchange(last_, now);
  PrintLine(rt2::Text("[INFO] {} ({:.1f} ms)", what, taken.count()));
}

}  // namespace ge
