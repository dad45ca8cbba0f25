// The driver of the tests' NPU. Its code is an ordinary OM with fixed shapes, which librt2 runs.
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime_rt2/drivers/support.h"
#include "runtime_rt2/model.h"

namespace {

using rt2::drivers::Part;

std::vector<OmkitTensor> Describe(const std::vector<rt2::TensorInfo>& infos) {
  std::vector<OmkitTensor> tensors;
  for (const rt2::TensorInfo& info : infos) {
    std::vector<int64_t> dims;
    for (const rt2::DimInfo& dim : info.dims) dims.push_back(dim.size());
    tensors.push_back(rt2::drivers::TensorOf(static_cast<int32_t>(info.dtype), dims));
  }
  return tensors;
}

class GivenOutputs final : public rt2::OutputAllocator {
 public:
  explicit GivenOutputs(void* const* addresses) : addresses_(addresses) {}
  void* Allocate(size_t output, std::span<const int64_t> /*dims*/, size_t /*bytes*/) override {
    return addresses_[output];
  }

 private:
  void* const* addresses_;
};

class TestPart final : public Part {
 public:
  explicit TestPart(const OmkitPart& part)
      : model_(rt2::Model::FromMemory({static_cast<const std::byte*>(part.code), part.code_size},
                                      {.threads = 1, .device = "cpu"})) {
    inputs_ = Describe(model_.inputs());
    outputs_ = Describe(model_.outputs());
  }

  void Run(const void* const* inputs, void* const* outputs) override {
    std::vector<rt2::TensorView> views;
    for (const OmkitTensor& input : inputs_) {
      views.push_back(
          {static_cast<rt2::DataType>(input.dtype), std::span(input.dims, input.rank), *inputs++});
    }
    GivenOutputs given(outputs);
    model_.Run(views, given);
  }

 private:
  rt2::Model model_;
};

}  // namespace

const OmkitDriver omkit_driver = {.version = OMKIT_DRIVER_VERSION,
                                  .concurrent_runs = 1,
                                  .load = Part::Load<TestPart>,
                                  .run = Part::RunLoaded,
                                  .unload = Part::Unload};
