// A model's weights in the GPU's memory. Each is sent when a step first needs it, and only in the
// form that the step needs, so a weight that is repacked or rounded does not lie there twice.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <tuple>
#include <vector>

#include "runtime_rt2/cuda/base/bound_view.h"
#include "runtime_rt2/cuda/base/calls.h"

namespace rt2::fb {
struct Plan;
}

namespace rt2::cuda {

// All streams of a model share it. What it returns is complete, and lasts as long as it does.
class Weights {
 public:
  Weights(const fb::Plan& plan, std::span<const std::byte> section);

  BoundView Plain(const BoundView& weight, cudaStream_t stream);

  // fill(source, target) makes `form` of the weight, at an address of its own. Two different fills
  // never take the same weight to the same form. `source` is plain if the GPU cannot read the
  // weight's encoding.
  using Fill = std::function<void(const BoundView& source, const BoundView& target)>;
  BoundView Derived(const BoundView& weight, BoundView form, cudaStream_t stream, const Fill& fill);

 private:
  using Layout = std::tuple<DataType, Sizes, Sizes>;

  // The weights that are not empty, in rising order. Each is sent whole, since views of it may vary
  // with the inputs.
  std::vector<std::span<const std::byte>> rows_;
  std::mutex mutex_;
  std::map<const std::byte*, GpuMemory> plain_;
  std::map<std::tuple<const std::byte*, Layout, Layout>, GpuMemory> derived_;
};

}  // namespace rt2::cuda
