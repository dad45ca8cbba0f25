// What our drivers share. Like a vendor's, they link nothing of librt2.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <exception>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime_rt2/custom/omkit_driver.h"

namespace rt2::drivers {

// Turns an exception into the message that a driver's function returns.
const char* Guarded(const auto& body) noexcept {
  thread_local std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

// The path in an environment variable, or "". It names code to load, so it must not depend on the
// working folder, and a set-user-ID program ignores it.
inline std::string PathInEnvironment(const std::string& variable) {
  const char* path = secure_getenv(variable.c_str());
  if (path == nullptr || *path == '\0') return "";
  if (*path != '/')
    throw std::runtime_error(variable + " is '" + path + "'; give an absolute path");
  return path;
}

inline OmkitTensor TensorOf(int32_t dtype, std::span<const int64_t> dims) {
  if (dims.size() > OMKIT_MAX_RANK) throw std::runtime_error("a tensor has too many axes");
  OmkitTensor tensor = {.dtype = dtype};
  for (const int64_t size : dims) {
    if (size < 0) throw std::runtime_error("a tensor has an open size");
    tensor.dims[tensor.rank++] = size;
  }
  return tensor;
}

// What a driver keeps for a loaded part.
class Part {
 public:
  virtual ~Part() = default;
  virtual void Run(const void* const* inputs, void* const* outputs) = 0;

  // The functions of the driver's table. `Loaded` derives from this, and is made from an OmkitPart.
  template <class Loaded>
  static const char* Load(OmkitPart* part) {
    return Guarded([&] {
      Part* loaded = new Loaded(*part);
      part->state = loaded;
      part->inputs = loaded->inputs_.data();
      part->outputs = loaded->outputs_.data();
      part->input_count = static_cast<int32_t>(loaded->inputs_.size());
      part->output_count = static_cast<int32_t>(loaded->outputs_.size());
    });
  }
  static const char* RunLoaded(const OmkitPart* part, const void* const* inputs,
                               void* const* outputs) {
    return Guarded([&] { static_cast<Part*>(part->state)->Run(inputs, outputs); });
  }
  static void Unload(OmkitPart* part) { delete static_cast<Part*>(part->state); }

 protected:
  std::vector<OmkitTensor> inputs_;
  std::vector<OmkitTensor> outputs_;
};

}  // namespace rt2::drivers
