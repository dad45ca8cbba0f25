#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "runtime_rt2/base/text.h"

namespace rt2 {

enum class Code : uint8_t {
  kInvalidArgument,  // A flag, option or call argument.
  kIo,
  kCorruptModel,  // An ONNX, graph or OM file that does not follow its format.
  kUnsupported,
  kInvalidGraph,
  kShapeMismatch,
  kInvalidInput,  // A tensor fed at run time.
  kPluginFailed,  // A user's pass or custom op.
  kNoPython,
  kLimitExceeded,
  kOutOfMemory,
  kInternal,
};

// The one exception type. Its message names the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  Error(Code code, fmt::format_string<const Args&...> pattern, const Args&... args)
      : std::runtime_error(Text<Args...>(pattern, args...)), code_(code) {}

  Code code() const { return code_; }

 private:
  Code code_;
};

}  // namespace rt2
