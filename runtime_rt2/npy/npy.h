// NumPy's .npy and .npz files. NumPy has no bfloat16, and saves ml_dtypes' as the raw type "V2".
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime_rt2/model.h"

namespace rt2 {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Either byte order and either element order is read. Errors name the file.
Tensor ReadNpy(const std::string& path);
std::vector<NamedTensor> ReadNpz(const std::string& path);

// Replaces the file atomically. Of tensors with the same name, it keeps the first.
void WriteNpz(const std::string& path, std::span<const NamedTensor> tensors);

}  // namespace rt2
