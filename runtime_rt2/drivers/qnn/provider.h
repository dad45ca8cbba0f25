// ONNX Runtime with Qualcomm's execution provider.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <string>
#include <string_view>
#include <vector>

#include "runtime_rt2/drivers/qnn/libraries.h"

namespace rt2::drivers {

class QnnProvider {
 public:
  // Loads the libraries. Throws, with the remedy, if they or the NPU are missing.
  QnnProvider();

  const char* hardware() const;
  // The session runs all of the model on the NPU, or else this throws.
  Ort::Session OpenSession(std::string_view model, const std::string& chip);

 private:
  QnnLibraries libraries_;  // First: even to destroy the others takes ONNX Runtime.
  Ort::Env environment_{nullptr};
  std::vector<Ort::ConstEpDevice> devices_;
};

// The error, with what ONNX Runtime has logged on this thread, which often holds the cause.
[[noreturn]] void ThrowExplained(const Ort::Exception& error);

}  // namespace rt2::drivers
