// Running a model on datasets.
#include <algorithm>
#include <future>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "runtime_rt2/acl/context.h"
#include "runtime_rt2/acl/exception_hook.h"
#include "runtime_rt2/acl/failed_step.h"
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
  Execution(uint32_t model, const aclmdlDataset* inputs, aclmdlDataset* outputs, uint32_t stream_id)
      : loaded_(ModelOf(model)), output_dataset_(outputs), stream_id_(stream_id) {
    RequireContext();
    NoteInputs(Handles<Dataset>::Get(inputs));
    NoteOutputs(Handles<Dataset>::Get(outputs));
  }

  void Run() {
    FailedStep step;  // NOLINT(misc-const-correctness): the executor fills it.
    try {
      for (Slot& input : inputs_) KeepApartFromOutputs(input);
      loaded_->model.Run(InputViews(), *this);
    } catch (const std::exception& failure) {
      const auto required = std::span(inputs_).first(loaded_->model.inputs().size());
      CallExceptionHook(
          failure, stream_id_,
          step.is_known() ? step.inputs() : DescsOf(required, description().inputs),
          step.is_known() ? step.outputs() : DescsOf(outputs_, description().outputs));
      throw;
    }
  }

  // Does before the run what PublishOutputs needs. Returns false if only the run can.
  bool ForeseeOutputs() {
    std::vector<std::optional<Dims>> known = DescribedOutputDims();
    const auto are_known = [&] { return std::ranges::count(known, std::optional<Dims>()) == 0; };
    try {
      if (!are_known()) known = loaded_->model.OutputDims(InputViews());
    } catch (const Error&) {
      return false;  // The run fails in the same way, and reports it.
    }
    if (!are_known()) return false;
    for (size_t i = 0; i < known.size(); ++i) {
      outputs_[i].desc.dims = std::move(*known[i]);
      AllocateIfNull(i, outputs_[i].desc.ByteCount());
    }
    return true;
  }

  // The caller holds HandleMutex.
  void PublishOutputs() const {
    Dataset& dataset = Handles<Dataset>::Get(output_dataset_);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Slot& output = outputs_[i];
      dataset.entries[i].SetDesc(output.desc);
      if (!output.own_memory) continue;
      Handles<DataBuffer>::Get(dataset.entries[i].buffer) = output.buffer;
      GiveToProgram(output.own_memory);
    }
  }

 private:
  struct Slot {
    DataBuffer buffer;
    TensorDesc desc;
    std::shared_ptr<std::byte> own_memory;
    bool is_in_use = false;  // The buffer is known to hold a tensor of these dims.
  };

  static std::vector<TensorDesc> DescsOf(std::span<const Slot> slots,
                                         const std::vector<Port>& ports) {
    std::vector<TensorDesc> descs;
    for (size_t i = 0; i < slots.size(); ++i) {
      const Slot& slot = slots[i];
      descs.push_back({slot.desc.dtype, ports[i].desc.format,
                       slot.is_in_use ? slot.desc.dims : Dims{0}, ports[i].name, slot.buffer.data});
    }
    return descs;
  }

  std::vector<TensorView> InputViews() const {
    std::vector<TensorView> views;
    views.reserve(inputs_.size());
    for (const Slot& input : inputs_) {
      TensorView& view = views.emplace_back();
      if (input.desc.dtype != ACL_DT_UNDEFINED)
        view = {static_cast<DataType>(input.desc.dtype), input.desc.dims, input.buffer.data};
    }
    return views;
  }

  const Description& description() const { return *loaded_->description; }

  // Asking the model would borrow a session, perhaps beside the one that the stream is using.
  std::vector<std::optional<Dims>> DescribedOutputDims() const {
    std::vector<std::optional<Dims>> known(outputs_.size());
    if (inputs_.size() > loaded_->model.inputs().size()) return known;  // Defaults are overridden.
    for (size_t i = 0; i < known.size(); ++i) {
      const Dims& dims =
          gear_ != nullptr ? gear_->output_dims[i] : description().outputs[i].desc.dims;
      if (std::ranges::count(dims, -1) == 0) known[i] = dims;
    }
    return known;
  }

  Dims InputDims(const Dataset& dataset, size_t index) const {
    if (gear_ != nullptr && index < gear_->input_dims.size()) return gear_->input_dims[index];
    const Port& port = description().Input(index);
    const bool fixed = std::ranges::count(port.desc.dims, -1) == 0;
    if (const aclTensorDesc* handle = dataset.entries[index].desc) {
      // One model's outputs may be another's inputs, in a different shape of the same size.
      const TensorDesc& desc = Handles<TensorDesc>::Get(handle);
      if (fixed && desc.ElementCount() == port.desc.ElementCount()) return port.desc.dims;
      return port.StoredDims(desc.dims);
    }
    if (fixed) return port.desc.dims;
    throw Refusal(ACL_ERROR_MODEL_INPUT_NOT_MATCH,
                  "input '{}' has open sizes; give its dims with aclmdlSetDatasetTensorDesc",
                  port.name);
  }

  void NoteInputs(const Dataset& dataset) {
    const std::vector<Port>& ports = description().inputs;
    const size_t count = loaded_->model.inputs().size();
    const size_t given = dataset.entries.size();
    if (given < count || given > ports.size() + description().optional_inputs.size()) {
      throw Refusal(ACL_ERROR_MODEL_INPUT_NOT_MATCH,
                    "the input dataset has {} buffers; expected {}", given, ports.size());
    }
    if (const Description& model = description(); model.gear_kind) {
      const size_t gear = dataset.gear.empty() ? model.largest_gear : model.GearIndex(dataset.gear);
      gear_ = &model.gears[gear];
    }
    inputs_.reserve(given);
    for (size_t i = 0; i < given; ++i) {
      if (i >= count && i < ports.size()) continue;  // It selects the gear.
      const DataBuffer& buffer = Handles<DataBuffer>::Get(dataset.entries[i].buffer);
      if (i >= count && buffer.data == nullptr) {
        inputs_.push_back({buffer, {.dtype = ACL_DT_UNDEFINED}, nullptr});
        continue;
      }
      const Port& port = description().Input(i);
      TensorDesc desc{.dtype = port.desc.dtype, .dims = InputDims(dataset, i)};
      const size_t bytes = desc.ByteCount();
      if (buffer.size < bytes) {
        throw Refusal(ACL_ERROR_MODEL_INPUT_NOT_MATCH,
                      "input '{}' of shape [{}] needs {} bytes, but its buffer has {}", port.name,
                      Join(desc.dims), bytes, buffer.size);
      }
      inputs_.push_back({{buffer.data, bytes}, std::move(desc), nullptr, buffer.data != nullptr});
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
    const auto overlaps = [&](const Slot& output) {
      return output.buffer.data != nullptr && Overlap(input.buffer, output.buffer);
    };
    if (input.buffer.data == nullptr || std::ranges::none_of(outputs_, overlaps)) return;
    input.own_memory = ProgramDevice().Allocate(input.buffer.size);
    ProgramDevice().Copy(input.own_memory.get(), input.buffer.data, input.buffer.size);
    input.buffer.data = input.own_memory.get();
  }

  void AllocateIfNull(size_t index, size_t bytes) {
    Slot& output = outputs_[index];
    if (output.buffer.data != nullptr) return;
    // The program keeps the buffer, and may go on to a larger gear.
    if (gear_ != nullptr) bytes = std::max(bytes, description().outputs[index].most_bytes);
    output.own_memory = ProgramDevice().Allocate(bytes);
    output.buffer = {output.own_memory.get(), bytes};
  }

  void* Allocate(size_t index, std::span<const int64_t> dims, size_t bytes) override {
    AllocateIfNull(index, bytes);
    Slot& output = outputs_[index];
    if (output.buffer.size < bytes) {
      throw Refusal(ACL_ERROR_MODEL_OUTPUT_NOT_MATCH,
                    "output '{}' of shape [{}] needs {} bytes, but its buffer has {}",
                    description().outputs[index].name, Join(dims), bytes, output.buffer.size);
    }
    output.desc.dims.assign(dims.begin(), dims.end());
    output.is_in_use = true;
    return output.buffer.data;
  }

  std::shared_ptr<const LoadedModel> loaded_;
  aclmdlDataset* output_dataset_;
  uint32_t stream_id_;
  const Gear* gear_ = nullptr;
  std::vector<Slot> inputs_;
  std::vector<Slot> outputs_;
};

}  // namespace
}  // namespace rt2::acl

using namespace rt2::acl;

aclError aclmdlExecute(uint32_t modelId, const aclmdlDataset* input, aclmdlDataset* output) {
  return Guarded([&] {
    std::unique_lock lock(HandleMutex());
    Execution execution(modelId, input, output, /*stream_id=*/0);
    lock.unlock();
    execution.Run();
    lock.lock();
    execution.PublishOutputs();
  });
}

aclError aclmdlExecuteAsync(uint32_t modelId, const aclmdlDataset* input, aclmdlDataset* output,
                            aclrtStream stream) {
  return Guarded([&] {
    std::unique_lock lock(HandleMutex());
    Execution execution(modelId, input, output, StreamOf(stream)->id());
    lock.unlock();
    const bool foreseen = execution.ForeseeOutputs();
    lock.lock();
    Stream& target = *StreamOf(stream);
    if (foreseen) {
      execution.PublishOutputs();
      return target.Enqueue([execution = std::move(execution)]() mutable { execution.Run(); });
    }
    const auto run = std::make_shared<std::packaged_task<void()>>([&] { execution.Run(); });
    std::future<void> done = run->get_future();
    target.Enqueue([run] { (*run)(); });
    lock.unlock();
    done.get();
    lock.lock();
    execution.PublishOutputs();
  });
}
