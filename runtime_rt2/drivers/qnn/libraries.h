// Finds ONNX Runtime and Qualcomm's libraries, laid out as PyPI's onnxruntime and onnxruntime-qnn.
#pragma once

#include <string>

namespace rt2::drivers {

struct QnnLibraries {
  std::string onnxruntime;
  std::string provider;
  std::string backend;
};

// In the folder RT2_QNN_PATH if that is set. Otherwise in qnn/ beside the driver, or among the
// packages beside `ge`. Throws, with the remedy, if they are missing.
QnnLibraries FindQnnLibraries();

}  // namespace rt2::drivers
