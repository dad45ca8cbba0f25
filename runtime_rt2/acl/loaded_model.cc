// Loading and unloading.
#include "runtime_rt2/acl/loaded_model.h"

#include <algorithm>
#include <map>
#include <utility>

#include "runtime_rt2/acl/context.h"
#include "runtime_rt2/format/plan_generated.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2::acl {
namespace {

Port PortOf(const TensorInfo& info, int format, const std::string& producer) {
  Port port{producer.empty() ? info.name : producer + ":" + info.name,
            info.name,
            {static_cast<aclDataType>(info.dtype), static_cast<aclFormat>(format), {}}};
  for (const DimInfo& dim : info.dims) port.desc.dims.push_back(dim.size());
  port.most_bytes = port.desc.ByteCount();
  return port;
}

// The tops of the ranges, with -1 where there is none.
std::vector<Dims> LargestInputDims(const Model& model) {
  std::vector<Dims> largest;
  for (const TensorInfo& input : model.inputs()) {
    Dims& dims = largest.emplace_back();
    for (const DimInfo& dim : input.dims) dims.push_back(dim.max);
  }
  return largest;
}

// Outputs keep their declared dims where the inputs do not decide them.
std::vector<Dims> OutputDims(const Model& model, const std::vector<Dims>& input_dims,
                             const std::vector<Port>& outputs) {
  std::vector<TensorView> inputs;
  for (size_t i = 0; i < input_dims.size(); ++i)
    inputs.push_back({model.inputs()[i].dtype, input_dims[i]});
  std::vector<std::optional<Dims>> known;
  try {
    known = model.OutputDims(inputs);
  } catch (const Error&) {
    known.resize(outputs.size());  // An input has no bound, or the bounds do not go together.
  }
  std::vector<Dims> dims;
  for (size_t i = 0; i < outputs.size(); ++i)
    dims.push_back(known[i].value_or(outputs[i].desc.dims));
  return dims;
}

// Raises each port's most_bytes to hold `dims`, and returns the bytes of all.
size_t MakeRoom(std::vector<Port>& ports, const std::vector<Dims>& dims) {
  size_t total = 0;
  for (size_t i = 0; i < dims.size(); ++i) {
    const size_t bytes = TensorDesc{.dtype = ports[i].desc.dtype, .dims = dims[i]}.ByteCount();
    ports[i].most_bytes = std::max(ports[i].most_bytes, bytes);
    total += bytes;
  }
  return total;
}

Gear GearAt(const Model& model, const Description& description, uint32_t first) {
  const fb::Gears& gears = *model.plan().gears();
  const auto values = gears.values()->begin() + first;
  Gear gear{{values, values + gears.width()}, LargestInputDims(model), {}};
  for (const fb::GearSlot* slot : *gears.slots()) {
    gear.input_dims[slot->input()][slot->axis()] = gear.key[slot->column()];
  }
  gear.output_dims = OutputDims(model, gear.input_dims, description.outputs);
  if (description.gear_kind == GearKind::kDims) {
    gear.key.clear();
    for (const Dims& dims : gear.input_dims)
      gear.key.insert(gear.key.end(), dims.begin(), dims.end());
  }
  return gear;
}

void AddGears(const Model& model, Description& description) {
  const fb::Gears& gears = *model.plan().gears();
  description.gear_kind = static_cast<GearKind>(gears.kind());
  size_t most_bytes = 0;
  for (uint32_t first = 0; first < gears.values()->size(); first += gears.width()) {
    const Gear& gear = description.gears.emplace_back(GearAt(model, description, first));
    MakeRoom(description.outputs, gear.output_dims);
    if (const size_t bytes = MakeRoom(description.inputs, gear.input_dims); bytes > most_bytes) {
      most_bytes = bytes;
      description.current_gear = description.largest_gear = description.gears.size() - 1;
    }
  }
  const std::vector<Dims>& largest = description.gears[description.largest_gear].output_dims;
  for (size_t i = 0; i < largest.size(); ++i) description.outputs[i].desc.dims = largest[i];
  const TensorInfo selector{
      ACL_DYNAMIC_TENSOR_NAME, DataType::kInt64, {{gears.width(), gears.width(), ""}}};
  description.inputs.push_back(PortOf(selector, ACL_FORMAT_ND, ""));
}

// An unchanged program cannot pass options, so its consent comes from its environment.
ModelOptions Options() {
  return {.allow_embedded_code = Environment("RT2_ALLOW_EMBEDDED_CODE") == "1",
          .allow_python_runtime = Environment("RT2_ALLOW_PYTHON_RUNTIME") == "1"};
}

// Never destroyed, like the tables of handles.
std::map<uint32_t, std::shared_ptr<const LoadedModel>>& Models() {
  static auto& models = *new std::map<uint32_t, std::shared_ptr<const LoadedModel>>();
  return models;
}

uint32_t last_id = 0;

template <class Load>
aclError Register(uint32_t* id, const Load& load) {
  if (const aclError status = Locked(RequireContext); status != ACL_SUCCESS) return status;
  return Guarded([&] {
    NotNull(id, "modelId");
    Model model = load();
    if (!model.states().empty()) {
      throw Error(Code::kUnsupported,
                  "the model keeps state between runs, and ACL has no sessions; compile it without "
                  "--state, or use rt2::Session");
    }
    std::shared_ptr<Description> description = Describe(model);
    auto loaded =
        std::make_shared<const LoadedModel>(LoadedModel{std::move(model), std::move(description)});
    const std::lock_guard lock(HandleMutex());
    *id = ++last_id;
    Models().emplace(*id, std::move(loaded));
  });
}

}  // namespace

size_t Description::GearIndex(const std::vector<int64_t>& key) const {
  const auto found = std::ranges::find(gears, key, &Gear::key);
  if (found != gears.end()) return found - gears.begin();
  throw Refusal(gear_kind == GearKind::kBatch ? ACL_ERROR_GE_DYNAMIC_BATCH_SIZE_INVALID
                                              : ACL_ERROR_INVALID_PARAM,
                "the model has no gear ({}); expected one of ({})", Join(key),
                Join(gears, "), (", [](const Gear& gear) { return Join(gear.key); }));
}

std::shared_ptr<Description> Describe(const Model& model) {
  auto description = std::make_shared<Description>();
  for (const fb::Input* input : OrEmpty(model.plan().inputs())) {
    description->inputs.push_back(
        PortOf(model.inputs()[description->inputs.size()], input->format(), ""));
  }
  for (const fb::Output* output : OrEmpty(model.plan().outputs())) {
    description->outputs.push_back(PortOf(model.outputs()[description->outputs.size()],
                                          output->format(),
                                          flatbuffers::GetString(output->producer())));
  }
  if (model.plan().gears() != nullptr) {
    AddGears(model, *description);
  } else {
    const std::vector<Dims> largest = LargestInputDims(model);
    MakeRoom(description->inputs, largest);
    MakeRoom(description->outputs, OutputDims(model, largest, description->outputs));
  }
  return description;
}

const std::shared_ptr<const LoadedModel>& ModelOf(uint32_t id) {
  const auto found = Models().find(id);
  if (found == Models().end())
    throw Refusal(ACL_ERROR_GE_EXEC_MODEL_ID_INVALID, "no model with the id {} is loaded", id);
  return found->second;
}

}  // namespace rt2::acl

using namespace rt2::acl;

aclError aclmdlLoadFromFile(const char* modelPath, uint32_t* modelId) {
  return Register(modelId, [&] { return rt2::Model(NotNull(modelPath, "modelPath"), Options()); });
}

aclError aclmdlLoadFromMem(const void* model, size_t modelSize, uint32_t* modelId) {
  return Register(modelId, [&] {
    return rt2::Model::FromMemory(
        {static_cast<const std::byte*>(NotNull(model, "model")), modelSize}, Options());
  });
}

aclError aclmdlQuerySize(const char* fileName, size_t* workSize, size_t* weightSize) {
  return Guarded([&] {
    const rt2::Model readable(NotNull(fileName, "fileName"), Options());
    // Not 0, because programs pass these straight to aclrtMalloc.
    constexpr size_t kTokenBytes = 64;
    *NotNull(workSize, "workSize") = kTokenBytes;
    *NotNull(weightSize, "weightSize") = kTokenBytes;
  });
}

aclError aclmdlLoadFromFileWithMem(const char* modelPath, uint32_t* modelId, void* /*workPtr*/,
                                   size_t /*workSize*/, void* /*weightPtr*/,
                                   size_t /*weightSize*/) {
  return aclmdlLoadFromFile(modelPath, modelId);
}

aclError aclmdlUnload(uint32_t modelId) {
  std::shared_ptr<const LoadedModel> unloaded;  // Destroyed after the lock is released.
  return Locked([&] {
    unloaded = ModelOf(modelId);
    Models().erase(modelId);
  });
}
