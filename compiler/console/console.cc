#include "compiler/console/console.h"

#include <cstdio>
#include <utility>

#include "runtime_rt2/base/printable.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

thread_local std::vector<Printed>* held = nullptr;

}  // namespace

void Print(const Printed& piece) {
  if (held != nullptr) return held->push_back(piece);
  std::FILE* stream = piece.to_stderr ? stderr : stdout;
  std::fwrite(piece.bytes.data(), 1, piece.bytes.size(), stream);
  std::fflush(stream);
}

void PrintLine(std::string_view line) { Print({false, rt2::Printable(line, "\n\t") + '\n'}); }

HeldOutput::HeldOutput() : outer_(std::exchange(held, &pieces_)) {}

HeldOutput::~HeldOutput() {
  held = outer_;
  for (const Printed& piece : pieces_) Print(piece);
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
