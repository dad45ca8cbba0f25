// Running a model on datasets.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "runtime_rt2/acl/context.h"
#include "runtime_rt2/acl/loaded_model.h"
#include "runtime_rt2/acl/memory.h"

namespace rt2::acl {
namespace {

bool Overlap(const DataBuffer& a, const DataBuffer& b) {
  const auto first = reinterpret_cast<uintptr_t>(a.data),
             second = reinterpret_cast<uintptr_t>(b.data);
  return first < second ? second - first < a.size : first - second < b.size;
}

// One run. It notes all that it needs from the datasets when it is made, under HandleMutex, so the
// program may change them while it waits in a stream.
class Execution final : private OutputAllocator {
 public:
  Execution(uint32_t model, const aclmdlDataset* inputs, aclmdlDataset* outputs, bool may_allocate)
      : loaded_(ModelOf(model)), output_dataset_(outputs), may_allocate_(may_allocate) {
    RequireContext();
    NoteInputs(Handles<Dataset>::Get(inputs));
    NoteOutputs(Handles<Dataset>::Get(outputs));
  }

  void Run() {
    std::vector<TensorView> views;
    views.reserve(inputs_.size());
    for (Slot& input : inputs_) {
      KeepApartFromOutputs(input);
      views.push_back(
          {static_cast<DataType>(input.desc.dtype), input.desc.dims, input.buffer.data});
    }
    loaded_->model.Run(views, *this);
    const std::lock_guard lock(HandleMutex());
    PublishOutputs();
  }

 private:
  struct Slot {
    DataBuffer buffer;
    TensorDesc desc;
    std::shared_ptr<std::byte> own_memory;
  };

  const Description& description() const { return *loaded_->description; }

  const Dims& InputDims(const Dataset& dataset, size_t index) const {
    const Description& model = description();
    if (model.gear_kind) {
      const size_t gear = dataset.gear.empty() ? model.largest_gear : model.GearIndex(dataset.gear);
      return model.gears[gear].input_dims[index];
    }
    const Port& port = model.inputs[index];
    const bool fixed = std::ranges::count(port.desc.dims, -1) == 0;
    if (const aclTensorDesc* handle = dataset.entries[index].desc) {
      // One model's outputs may be another's inputs, in a different shape of the same size.
      const TensorDesc& desc = Handles<TensorDesc>::Get(handle);
      return fixed && desc.ElementCount() == port.desc.ElementCount() ? port.desc.dims : desc.dims;
    }
    if (fixed) return port.desc.dims;
    throw Refusal(ACL_ERROR_MODEL_INPUT_NOT_MATCH,
                  "input '{}' has open sizes; give its dims with aclmdlSetDatasetTensorDesc",
                  port.name);
  }

  void NoteInputs(const Dataset& dataset) {
    const std::vector<Port>& ports = description().inputs;
    const size_t count = loaded_->model.inputs().size();
    if (dataset.entries.size() != ports.size() && dataset.entries.size() != count) {
      throw Refusal(ACL_ERROR_MODEL_INPUT_NOT_MATCH,
                    "the input dataset has {} buffers; expected {}", dataset.entries.size(),
                    ports.size());
    }
    inputs_.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      const DataBuffer& buffer = Handles<DataBuffer>::Get(dataset.entries[i].buffer);
      TensorDesc desc{.dtype = ports[i].desc.dtype, .dims = InputDims(dataset, i)};
      const size_t bytes = desc.ByteCount();
      if (buffer.size < bytes) {
        throw Refusal(ACL_ERROR_MODEL_INPUT_NOT_MATCH,
                      "input '{}' of shape [{}] needs {} bytes, but its buffer has {}",
                      ports[i].name, Join(desc.dims), bytes, buffer.size);
      }
      inputs_.push_back({{buffer.data, bytes}, std::move(desc), nullptr});
    }
  }

  void NoteOutputs(const Dataset& dataset) {
    const std::vector<Port>& ports = description().outputs;
    if (dataset.entries.size() != ports.size()) {
      throw Refusal(ACL_ERROR_MODEL_OUTPUT_NOT_MATCH,
                    "the output dataset has {} buffers; expected {}", dataset.entries.size(),
                    ports.size());
    }
    outputs_.reserve(ports.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      outputs_.push_back({Handles<DataBuffer>::Get(dataset.entries[i].buffer),
                          {ports[i].desc.dtype, ports[i].desc.format, {}},
                          nullptr});
    }
  }

  // Programs feed a state back by giving one buffer as both an input and an output.
  void KeepApartFromOutputs(Slot& input) const {
    const auto overlaps = [&](const Slot& output) { return Overlap(input.buffer, output.buffer); };
    if (input.buffer.data == nullptr || std::ranges::none_of(outputs_, overlaps)) return;
    input.own_memory = ProgramDevice().Allocate(input.buffer.size);
    ProgramDevice().Copy(input.own_memory.get(), input.buffer.data, input.buffer.size);
    input.buffer.data = input.own_memory.get();
  }

  void* Allocate(size_t index, std::span<const int64_t> dims, size_t bytes) override {
    Slot& output = outputs_[index];
    output.desc.dims.assign(dims.begin(), dims.end());
    if (may_allocate_ && output.buffer.data == nullptr && output.buffer.size == 0) {
      output.own_memory = ProgramDevice().Allocate(bytes);
      output.buffer = {output.own_memory.get(), bytes};
    }
    if (output.buffer.size < bytes) {
      throw Refusal(ACL_ERROR_MODEL_OUTPUT_NOT_MATCH,
                    "output '{}' of shape [{}] needs {} bytes, but its buffer has {}",
                    description().outputs[index].name, Join(dims), bytes, output.buffer.size);
    }
    return output.buffer.data;
  }

  void PublishOutputs() {
    // The program may have destroyed the dataset while the run was in a stream.
    if (!Handles<Dataset>::All().contains(output_dataset_)) return;
    Dataset& dataset = Handles<Dataset>::Get(output_dataset_);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Slot& output = outputs_[i];
      dataset.entries[i].SetDesc(std::move(output.desc));
      if (!output.own_memory) continue;
      Handles<DataBuffer>::Get(dataset.entries[i].buffer) = output.buffer;
      GiveToProgram(std::move(output.own_memory));
    }
  }

  std::shared_ptr<const LoadedModel> loaded_;
  aclmdlDataset* output_dataset_;
  bool may_allocate_;
  std::vector<Slot> inputs_;
  std::vector<Slot> outputs_;
};

}  // namespace
}  // namespace rt2::acl

using namespace rt2::acl;

aclError aclmdlExecute(uint32_t modelId, const aclmdlDataset* input, aclmdlDataset* output) {
  return Guarded([&] {
    std::unique_lock lock(HandleMutex());
    Execution execution(modelId, input, output, /*may_allocate=*/true);
    lock.unlock();
    execution.Run();
  });
}

aclError aclmdlExecuteAsync(uint32_t modelId, const aclmdlDataset* input, aclmdlDataset* output,
                            aclrtStream stream) {
  return Locked([&] {
    Execution execution(modelId, input, output, /*may_allocate=*/false);
    StreamOf(stream)->Enqueue([execution = std::move(execution)]() mutable { execution.Run(); });
  });
}
