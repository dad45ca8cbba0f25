// Questions about a model, and the choice of a gear.
#include <algorithm>
#include <cstdio>
#include <span>

#include "runtime_rt2/acl/loaded_model.h"

namespace rt2::acl {
namespace {

struct ModelDesc {
  static constexpr std::string_view kName = "model description";
  static constexpr aclError kBadHandle = ACL_ERROR_INVALID_PARAM;
  std::shared_ptr<const Description> description;
};

const Description& DescriptionOf(const aclmdlDesc* desc) {
  const ModelDesc& found = Handles<ModelDesc>::Get(desc);
  if (!found.description)
    throw Refusal(ACL_ERROR_INVALID_PARAM,
                  "the model description is empty; call aclmdlGetDesc first");
  return *found.description;
}

const Port& Input(const aclmdlDesc* desc, size_t index) { return DescriptionOf(desc).Input(index); }
const Port& Output(const aclmdlDesc* desc, size_t index) {
  return ItemAt(DescriptionOf(desc).outputs, index);
}

void CheckRoom(size_t count, size_t room) {
  if (count > room)
    throw Refusal(ACL_ERROR_INVALID_PARAM, "there are {} values, and room for {}", count, room);
}

void FillDims(const std::string& name, const Dims& dims, aclmdlIODims* result) {
  NotNull(result, "dims");
  CheckRoom(dims.size(), ACL_MAX_DIM_CNT);
  std::snprintf(result->name, sizeof result->name, "%s", name.c_str());
  result->dimCount = dims.size();
  std::ranges::copy(dims, result->dims);
}

size_t IndexByName(const std::vector<Port>& ports, std::string_view name) {
  auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) found = std::ranges::find(ports, name, &Port::short_name);
  if (found == ports.end()) found = std::ranges::find(ports, name, &Port::alias);
  if (found != ports.end()) return found - ports.begin();
  throw Refusal(ACL_ERROR_INVALID_PARAM, "the model has no '{}'; expected one of '{}'", name,
                Join(ports, "', '", [](const Port& port) { return port.name; }));
}

std::span<const Gear> GearsOf(const aclmdlDesc* desc, GearKind kind) {
  const Description& description = DescriptionOf(desc);
  return description.gear_kind == kind ? description.gears : std::span<const Gear>();
}

void SetGear(uint32_t model, aclmdlDataset* dataset, size_t index, GearKind kind,
             const std::vector<int64_t>& key) {
  Description& description = *ModelOf(model)->description;
  if (description.gear_kind != kind) {
    constexpr std::string_view kFlags[] = {"batch_size", "image_size", "dims"};
    throw Refusal(ACL_ERROR_MODEL_NOT_DYNAMIC, "the model was not compiled with --dynamic_{}",
                  kFlags[static_cast<size_t>(kind)]);
  }
  if (index + 1 != description.inputs.size()) {
    throw Refusal(ACL_ERROR_INVALID_PARAM, "index is {}; expected {}, that of {}", index,
                  description.inputs.size() - 1, ACL_DYNAMIC_TENSOR_NAME);
  }
  Dataset& inputs = Handles<Dataset>::Get(dataset);
  description.current_gear = description.GearIndex(key);
  inputs.gear = key;
}

}  // namespace
}  // namespace rt2::acl

using namespace rt2::acl;

aclmdlDesc* aclmdlCreateDesc() {
  return LockedOr<aclmdlDesc*>(nullptr, [] { return Handles<ModelDesc>::Add<aclmdlDesc>({}); });
}

aclError aclmdlDestroyDesc(aclmdlDesc* modelDesc) {
  return Locked([&] { Handles<ModelDesc>::Remove(modelDesc); });
}

aclError aclmdlGetDesc(aclmdlDesc* modelDesc, uint32_t modelId) {
  return Locked(
      [&] { Handles<ModelDesc>::Get(modelDesc).description = ModelOf(modelId)->description; });
}

aclError omkitMdlGetMetadata(uint32_t modelId, const omkitMetadataEntry** entries, size_t* count) {
  return Locked([&] {
    const LoadedModel& loaded = *ModelOf(modelId);
    if (loaded.metadata_entries.empty()) {
      loaded.metadata_texts = loaded.model.metadata().Entries();
      loaded.metadata_entries.reserve(loaded.metadata_texts.size());
      for (const auto& [name, value] : loaded.metadata_texts)
        loaded.metadata_entries.push_back({name.c_str(), name.size(), value.c_str(), value.size()});
    }
    *NotNull(entries, "entries") = loaded.metadata_entries.data();
    *NotNull(count, "count") = loaded.metadata_entries.size();
  });
}

size_t aclmdlGetNumInputs(aclmdlDesc* modelDesc) {
  return LockedOr<size_t>(0, [&] { return DescriptionOf(modelDesc).inputs.size(); });
}

size_t aclmdlGetNumOutputs(aclmdlDesc* modelDesc) {
  return LockedOr<size_t>(0, [&] { return DescriptionOf(modelDesc).outputs.size(); });
}

size_t aclmdlGetInputSizeByIndex(aclmdlDesc* modelDesc, size_t index) {
  return LockedOr<size_t>(0, [&] { return Input(modelDesc, index).most_bytes; });
}

size_t aclmdlGetOutputSizeByIndex(aclmdlDesc* modelDesc, size_t index) {
  return LockedOr<size_t>(0, [&] { return Output(modelDesc, index).most_bytes; });
}

aclError aclmdlGetInputDims(const aclmdlDesc* modelDesc, size_t index, aclmdlIODims* dims) {
  return Locked(
      [&] { FillDims(Input(modelDesc, index).alias, Input(modelDesc, index).ImageDims(), dims); });
}

aclError aclmdlGetInputDimsV2(const aclmdlDesc* modelDesc, size_t index, aclmdlIODims* dims) {
  return Locked(
      [&] { FillDims(Input(modelDesc, index).alias, Input(modelDesc, index).desc.dims, dims); });
}

aclError aclmdlGetOutputDims(const aclmdlDesc* modelDesc, size_t index, aclmdlIODims* dims) {
  return Locked(
      [&] { FillDims(Output(modelDesc, index).alias, Output(modelDesc, index).desc.dims, dims); });
}

const char* aclmdlGetTensorRealName(const aclmdlDesc* modelDesc, const char* name) {
  return LockedOr<const char*>(nullptr, [&] {
    const Description& model = DescriptionOf(modelDesc);
    const std::string_view wanted = NotNull(name, "name");
    for (const std::vector<Port>* ports : {&model.inputs, &model.optional_inputs, &model.outputs}) {
      for (const Port& port : *ports) {
        if (port.alias == wanted || port.name == wanted) return port.name.c_str();
      }
    }
    throw Refusal(ACL_ERROR_INVALID_PARAM, "the model has no input or output '{}'", wanted);
  });
}

const char* aclmdlGetInputNameByIndex(const aclmdlDesc* modelDesc, size_t index) {
  return LockedOr<const char*>("", [&] { return Input(modelDesc, index).name.c_str(); });
}

const char* aclmdlGetOutputNameByIndex(const aclmdlDesc* modelDesc, size_t index) {
  return LockedOr<const char*>("", [&] { return Output(modelDesc, index).name.c_str(); });
}

aclDataType aclmdlGetInputDataType(const aclmdlDesc* modelDesc, size_t index) {
  return LockedOr(ACL_DT_UNDEFINED, [&] { return Input(modelDesc, index).desc.dtype; });
}

aclDataType aclmdlGetOutputDataType(const aclmdlDesc* modelDesc, size_t index) {
  return LockedOr(ACL_DT_UNDEFINED, [&] { return Output(modelDesc, index).desc.dtype; });
}

aclFormat aclmdlGetInputFormat(const aclmdlDesc* modelDesc, size_t index) {
  return LockedOr(ACL_FORMAT_UNDEFINED, [&] { return Input(modelDesc, index).desc.format; });
}

aclFormat aclmdlGetOutputFormat(const aclmdlDesc* modelDesc, size_t index) {
  return LockedOr(ACL_FORMAT_UNDEFINED, [&] { return Output(modelDesc, index).desc.format; });
}

aclError aclmdlGetInputIndexByName(const aclmdlDesc* modelDesc, const char* name, size_t* index) {
  return Locked([&] {
    const Description& model = DescriptionOf(modelDesc);
    std::vector<Port> ports = model.inputs;
    ports.insert(ports.end(), model.optional_inputs.begin(), model.optional_inputs.end());
    *NotNull(index, "index") = IndexByName(ports, NotNull(name, "name"));
  });
}

aclError aclmdlGetOutputIndexByName(const aclmdlDesc* modelDesc, const char* name, size_t* index) {
  return Locked([&] {
    *NotNull(index, "index") = IndexByName(DescriptionOf(modelDesc).outputs, NotNull(name, "name"));
  });
}

aclError aclmdlGetCurOutputDims(const aclmdlDesc* modelDesc, size_t index, aclmdlIODims* dims) {
  return Locked([&] {
    const Description& model = DescriptionOf(modelDesc);
    const Port& output = Output(modelDesc, index);
    const Dims& current =
        model.gear_kind ? model.gears[model.current_gear].output_dims[index] : output.desc.dims;
    const auto is_open = [](const Dims& sizes) { return std::ranges::count(sizes, -1) > 0; };
    const auto has_open_size = [&](const Port& port) { return is_open(port.desc.dims); };
    if (is_open(current) ||
        (!model.gear_kind && std::ranges::any_of(model.inputs, has_open_size))) {
      throw Refusal(ACL_ERROR_API_NOT_SUPPORT,
                    "the model has open sizes; after a run, get the dims of '{}' with "
                    "aclmdlGetDatasetTensorDesc",
                    output.name);
    }
    FillDims(output.alias, current, dims);
  });
}

aclError aclmdlSetDynamicBatchSize(uint32_t modelId, aclmdlDataset* dataset, size_t index,
                                   uint64_t batchSize) {
  return Locked([&] {
    SetGear(modelId, dataset, index, GearKind::kBatch, {static_cast<int64_t>(batchSize)});
  });
}

aclError aclmdlSetDynamicHWSize(uint32_t modelId, aclmdlDataset* dataset, size_t index,
                                uint64_t height, uint64_t width) {
  return Locked([&] {
    SetGear(modelId, dataset, index, GearKind::kImageSize,
            {static_cast<int64_t>(height), static_cast<int64_t>(width)});
  });
}

aclError aclmdlSetInputDynamicDims(uint32_t modelId, aclmdlDataset* dataset, size_t index,
                                   const aclmdlIODims* dims) {
  return Locked([&] {
    CheckRoom(NotNull(dims, "dims")->dimCount, ACL_MAX_DIM_CNT);
    SetGear(modelId, dataset, index, GearKind::kDims, {dims->dims, dims->dims + dims->dimCount});
  });
}

aclError aclmdlGetDynamicBatch(const aclmdlDesc* modelDesc, aclmdlBatch* batch) {
  return Locked([&] {
    const std::span<const Gear> gears = GearsOf(modelDesc, GearKind::kBatch);
    CheckRoom(gears.size(), ACL_MAX_BATCH_NUM);
    NotNull(batch, "batch")->batchCount = gears.size();
    for (size_t i = 0; i < gears.size(); ++i) batch->batch[i] = gears[i].key[0];
  });
}

aclError aclmdlGetDynamicHW(const aclmdlDesc* modelDesc, size_t /*index*/, aclmdlHW* hw) {
  return Locked([&] {
    const std::span<const Gear> gears = GearsOf(modelDesc, GearKind::kImageSize);
    CheckRoom(gears.size(), ACL_MAX_HW_NUM);
    NotNull(hw, "hw")->hwCount = gears.size();
    for (size_t i = 0; i < gears.size(); ++i) std::ranges::copy(gears[i].key, hw->hw[i]);
  });
}

aclError aclmdlGetInputDynamicGearCount(const aclmdlDesc* modelDesc, size_t /*index*/,
                                        size_t* gearCount) {
  return Locked(
      [&] { *NotNull(gearCount, "gearCount") = GearsOf(modelDesc, GearKind::kDims).size(); });
}

aclError aclmdlGetInputDynamicDims(const aclmdlDesc* modelDesc, size_t /*index*/,
                                   aclmdlIODims* dims, size_t gearCount) {
  return Locked([&] {
    const std::span<const Gear> gears = GearsOf(modelDesc, GearKind::kDims);
    CheckRoom(gears.size(), gearCount);
    for (size_t i = 0; i < gears.size(); ++i) FillDims("", gears[i].key, NotNull(dims, "dims") + i);
  });
}
