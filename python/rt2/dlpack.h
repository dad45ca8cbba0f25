// Tensors in a GPU's memory, which come from and go to other libraries by DLPack.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime_rt2/model.h"

namespace rt2 {

bool IsOnGpu(pybind11::handle value);

// `owner` keeps the memory.
struct BorrowedTensor {
  pybind11::object owner;
  DataType dtype = DataType::kUndefined;
  std::vector<int64_t> dims;
  const void* data = nullptr;
};

// For a value that IsOnGpu. What has been queued to compute it comes before any later run.
BorrowedTensor BorrowFromGpu(pybind11::handle value, const std::string& input);

// An output that has stayed on the model's device.
class DeviceArray {
 public:
  DeviceArray(Tensor tensor, pybind11::dtype dtype, const std::string& device);

  pybind11::tuple shape() const;
  const pybind11::dtype& dtype() const { return dtype_; }
  pybind11::array ToNumpy() const;
  pybind11::tuple DlpackDevice() const;
  pybind11::capsule Dlpack(const pybind11::object& stream, const pybind11::kwargs& options) const;

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  pybind11::dtype dtype_;
};

}  // namespace rt2
