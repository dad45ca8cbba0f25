#pragma once

#include <utility>
#include <vector>

#include "runtime_rt2/api/tensor.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/executor/loaded_plan.h"

namespace rt2 {

// Makes each output a new tensor in the memory of a device.
class TensorAllocator final : public OutputAllocator {
 public:
  TensorAllocator(const LoadedPlan& plan, Device& device)
      : tensors_(plan.signature().outputs().size()), plan_(plan), device_(device) {}

  void* Allocate(size_t output, std::span<const int64_t> dims, size_t bytes) override {
    tensors_[output] = {plan_.signature().outputs()[output].dtype,
                        {dims.begin(), dims.end()},
                        device_.has_host_memory() ? plan_.spare_outputs().Allocate(output, bytes)
                                                  : device_.Allocate(bytes),
                        bytes};
    return tensors_[output].data.get();
  }

  std::vector<Tensor> TakeTensors() { return std::move(tensors_); }

 private:
  std::vector<Tensor> tensors_;
  const LoadedPlan& plan_;
  Device& device_;
};

}  // namespace rt2
