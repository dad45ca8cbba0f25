// The driver of the tests' NPU. Its code is an ordinary OM with fixed shapes, which librt2 runs.
#include <exception>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "runtime_rt2/custom/omkit_driver.h"
#include "runtime_rt2/model.h"

namespace {

std::vector<OmkitTensor> Describe(const std::vector<rt2::TensorInfo>& infos) {
  std::vector<OmkitTensor> tensors;
  for (const rt2::TensorInfo& info : infos) {
    OmkitTensor& tensor = tensors.emplace_back();
    tensor.dtype = static_cast<int32_t>(info.dtype);
    for (const rt2::DimInfo& dim : info.dims) {
      if (dim.size() < 0) throw std::runtime_error("'" + info.name + "' has an open size");
      tensor.dims[tensor.rank++] = dim.size();
    }
  }
  return tensors;
}

struct State {
  rt2::Model model;
  std::vector<OmkitTensor> inputs = Describe(model.inputs());
  std::vector<OmkitTensor> outputs = Describe(model.outputs());
};

class GivenOutputs final : public rt2::OutputAllocator {
 public:
  explicit GivenOutputs(void* const* addresses) : addresses_(addresses) {}
  void* Allocate(size_t output, std::span<const int64_t> /*dims*/, size_t /*bytes*/) override {
    return addresses_[output];
  }

 private:
  void* const* addresses_;
};

const char* Guarded(const auto& body) {
  thread_local std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

const char* Load(OmkitPart* part) {
  return Guarded([&] {
    const std::span code(static_cast<const std::byte*>(part->code), part->code_size);
    auto* state = new State{rt2::Model::FromMemory(code, {.threads = 1, .device = "cpu"})};
    part->state = state;
    part->inputs = state->inputs.data();
    part->outputs = state->outputs.data();
    part->input_count = static_cast<int32_t>(state->inputs.size());
    part->output_count = static_cast<int32_t>(state->outputs.size());
  });
}

const char* Run(const OmkitPart* part, const void* const* inputs, void* const* outputs) {
  return Guarded([&] {
    std::vector<rt2::TensorView> views;
    for (const OmkitTensor& input : std::span(part->inputs, part->input_count)) {
      views.push_back({static_cast<rt2::DataType>(input.dtype), std::span(input.dims, input.rank),
                       inputs[views.size()]});
    }
    GivenOutputs given(outputs);
    static_cast<const State*>(part->state)->model.Run(views, given);
  });
}

void Unload(OmkitPart* part) { delete static_cast<State*>(part->state); }

}  // namespace

const OmkitDriver omkit_driver = {.version = OMKIT_DRIVER_VERSION,
                                  .concurrent_runs = 1,
                                  .load = Load,
                                  .run = Run,
                                  .unload = Unload};
