#pragma once

#include <cstdint>
#include <string>

namespace rt2 {

struct ModelOptions {
  // The most threads that one run uses: its caller, and workers of the process's pool.
  // 0: the value of the environment variable RT2_THREADS, or else as many as the affinity mask and
  // the container's quota allow. No more are used than those CPUs, or 8 if that is more.
  int threads = 0;
  // "cpu", "cuda", or the NPU that the model was compiled for, such as "qnn". Naming an NPU is
  // consent to run the code that the file holds for it.
  // "": the value of the environment variable RT2_DEVICE, or else "cpu".
  std::string device;
  // The bytes that one run may take for its outputs and intermediate tensors. 0: the value of the
  // environment variable RT2_MEMORY_LIMIT, or else the memory of the machine or container.
  uint64_t memory_limit = 0;
  // The loop iterations that one run may take in all, for models that are not trusted. 0: any.
  uint64_t iteration_limit = 0;
  bool allow_embedded_code = false;   // Consent to run native code that the file holds.
  bool allow_python_runtime = false;  // Consent to run the Python ops that the file names.
};

}  // namespace rt2
