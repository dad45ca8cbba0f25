#pragma once

#include <utility>
#include <vector>

#include "runtime_rt2/api/tensor.h"
#include "runtime_rt2/device/device.h"

namespace rt2 {

// Makes each output a new tensor in the memory of a device.
class TensorAllocator final : public OutputAllocator {
 public:
  TensorAllocator(const std::vector<TensorInfo>& infos, Device& device)
      : tensors_(infos.size()), infos_(infos), device_(device) {}

  void* Allocate(size_t output, std::span<const int64_t> dims, size_t bytes) override {
    tensors_[output] = {
        infos_[output].dtype, {dims.begin(), dims.end()}, device_.Allocate(bytes), bytes};
    return tensors_[output].data.get();
  }

  std::vector<Tensor> TakeTensors() { return std::move(tensors_); }

 private:
  std::vector<Tensor> tensors_;
  const std::vector<TensorInfo>& infos_;
  Device& device_;
};

}  // namespace rt2
