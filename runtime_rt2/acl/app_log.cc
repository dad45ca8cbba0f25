// The program's own log. CANN keeps it in files under the home folder, and we write none.
#include <array>
#include <cstdarg>
#include <cstdio>
#include <string>

#include "runtime_rt2/acl/status.h"
#include "runtime_rt2/base/text.h"

namespace rt2::acl {
namespace {

constexpr std::array kLevelNames = {"DEBUG", "INFO", "WARNING", "ERROR"};

// 4 is above every level.
int LeastLevel() {
  const std::string level = Environment("ASCEND_GLOBAL_LOG_LEVEL");
  return level.size() == 1 && level[0] >= '0' && level[0] <= '4' ? level[0] - '0' : ACL_ERROR;
}

const char* OrEmpty(const char* text) { return text != nullptr ? text : ""; }

}  // namespace
}  // namespace rt2::acl

using namespace rt2::acl;

void aclAppLog(aclLogLevel logLevel, const char* func, const char* file, uint32_t line,
               const char* fmt, ...) {
  va_list values;
  va_start(values, fmt);
  Guarded([&] {
    const char* level = ItemAt(kLevelNames, logLevel);
    NotNull(fmt, "fmt");
    if (logLevel < LeastLevel()) return;
    std::FILE* log = rt2::Environment("ASCEND_SLOG_PRINT_TO_STDOUT") == "1" ? stdout : stderr;
    flockfile(log);  // Threads' lines stay whole.
    std::fprintf(log, "[%s] %s:%u %s: ", level, OrEmpty(file), line, OrEmpty(func));
    std::vfprintf(log, fmt, values);
    std::fputc('\n', log);
    std::fflush(log);
    funlockfile(log);
  });
  va_end(values);
}
