#pragma once

#include "runtime_rt2/base/error.h"

namespace ge {

// A rank, or a value that must be a constant, is not known. Folding may still reveal it, so
// inference passes over this error, and it fails a build only at lowering.
class NotYetKnown : public rt2::Error {
 public:
  explicit NotYetKnown(const std::string& message)
      : Error(rt2::Code::kUnsupported, "{}", message) {}
};

}  // namespace ge
