// Convolutions by those engines of cuDNN that compile nothing at run time.
#pragma once

#include <cudnn_graph.h>

#include <map>
#include <vector>

#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cuda/base/bound_view.h"
#include "runtime_rt2/cuda/base/calls.h"
#include "runtime_rt2/cuda/base/workspace.h"
#include "runtime_rt2/cuda/libraries/fused.h"

namespace rt2::cuda {

class Dnn {
 public:
  using Descriptor = Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor>;

  Dnn();

  // Whether it is worth asking: the tensor cores need whole vectors of channels.
  static bool Takes(const Window& window, const BoundView& filter);

  // The image x, the filter [groups, outputs, taps * inputs] and the rows y are dense, and of one
  // type. False if there is no such engine.
  bool Convolve(Workspace& workspace, const Window& window, const BoundView& x,
                const BoundView& filter, const BoundView& y, const Fused& fused);

  struct Plan {
    std::vector<Descriptor> parts;
    Descriptor execution;  // Null if there is no engine.
    int64_t workspace = 0;
  };

 private:
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::map<Sizes, Plan> plans_;
};

}  // namespace rt2::cuda
