#pragma once

#include <functional>
#include <string>

#include "cache/base/digest.h"

namespace ge {

// Long work of the compiler's own, whose result is worth keeping.
struct CachedWork {
  struct Result {
    std::string bytes;
    bool holds_weights = false;
  };

  std::string subject;
  cache::Digest key;           // Of all that the result depends on, but for the plug-ins.
  bool calls_plugins = false;  // Then it is filed as a callback, with all that they read.
  std::function<Result()> run;
};

}  // namespace ge
