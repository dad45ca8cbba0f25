#include "runtime_rt2/acl/description.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "runtime_rt2/acl/status.h"
#include "runtime_rt2/format/plan_generated.h"
#include "runtime_rt2/format/properties.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2::acl {
namespace {

constexpr int64_t kImageChannels = 3;

std::string_view Property(const Model& model, std::string_view key) {
  for (const fb::Property* property : OrEmpty(model.plan().properties())) {
    if (property->key()->string_view() == key) return property->value()->string_view();
  }
  return "";
}

// GE reports --input_format for each tensor that has no format of its own, whatever its rank.
aclFormat FormatOf(const Model& model, int own) {
  if (own != ACL_FORMAT_ND) return static_cast<aclFormat>(own);
  const std::string_view flag = Property(model, kInputFormatProperty);
  if (flag == "ND") return ACL_FORMAT_ND;
  if (flag == "NHWC") return ACL_FORMAT_NHWC;
  if (flag == "NCDHW") return ACL_FORMAT_NCDHW;
  return flag == "NDHWC" ? ACL_FORMAT_NDHWC : ACL_FORMAT_NCHW;
}

Port PortOf(const TensorInfo& info, aclFormat format, const std::string& producer) {
  Port port{producer.empty() ? info.name : producer + ":" + info.name,
            info.name,
            {static_cast<aclDataType>(info.dtype), format, {}}};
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
  // The file has an NV12 image's rows, and programs set its height.
  if (description.gear_kind == GearKind::kImageSize &&
      std::ranges::any_of(*gears.slots(), [&](const fb::GearSlot* slot) {
        return description.inputs[slot->input()].is_nv12;
      })) {
    gear.key[0] = gear.key[0] / 3 * 2;
  }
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
      ACL_DYNAMIC_TENSOR_NAME, DataType::kInt32, {{gears.width(), gears.width(), ""}}};
  description.inputs.push_back(PortOf(selector, ACL_FORMAT_ND, ""));
}

void AddAliases(Description& description) {
  std::unordered_set<std::string_view> names;
  for (const std::vector<Port>* ports :
       {&description.inputs, &description.optional_inputs, &description.outputs}) {
    for (const Port& port : *ports) names.insert({port.name, port.short_name});
  }
  size_t number = 0;
  for (std::vector<Port>* ports :
       {&description.inputs, &description.optional_inputs, &description.outputs}) {
    for (Port& port : *ports) {
      port.alias = port.name;
      if (port.name.size() < ACL_MAX_TENSOR_NAME_LEN) continue;
      while (names.contains(port.alias)) port.alias = Text("acl_alias_{}", number++);
    }
  }
}

}  // namespace

Dims Port::ImageDims() const {
  const Dims& dims = desc.dims;
  if (!is_nv12) return dims;
  return {dims[0], dims[1] < 0 ? -1 : dims[1] / 3 * 2, dims[2], kImageChannels};
}

Dims Port::StoredDims(Dims dims) const {
  const bool is_image = is_nv12 && dims.size() == 4 && dims[3] == kImageChannels &&
                        dims[1] % 2 == 0 && std::in_range<int32_t>(dims[1]);
  if (!is_image) return dims;
  return {dims[0], dims[1] / 2 * 3, dims[2], 1};
}

const Port& Description::Input(size_t index) const {
  if (index < inputs.size() || index >= inputs.size() + optional_inputs.size())
    return ItemAt(inputs, index);
  return optional_inputs[index - inputs.size()];
}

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
  for (const TensorInfo& info : model.optional_inputs())
    description->optional_inputs.push_back(PortOf(info, ACL_FORMAT_ND, ""));
  for (const TensorInfo& info : model.inputs()) {
    const fb::Input* input = model.plan().inputs()->Get(description->inputs.size());
    Port& port =
        description->inputs.emplace_back(PortOf(info, FormatOf(model, input->format()), ""));
    port.is_nv12 = info.dims.size() == 4 && Property(model, ImageProperty(info.name)) == kNv12;
  }
  for (const fb::Output* output : OrEmpty(model.plan().outputs())) {
    description->outputs.push_back(PortOf(model.outputs()[description->outputs.size()],
                                          FormatOf(model, output->format()),
                                          flatbuffers::GetString(output->producer())));
  }
  if (model.plan().gears() != nullptr) {
    AddGears(model, *description);
  } else {
    const std::vector<Dims> largest = LargestInputDims(model);
    MakeRoom(description->inputs, largest);
    MakeRoom(description->outputs, OutputDims(model, largest, description->outputs));
  }
  AddAliases(*description);
  return description;
}

}  // namespace rt2::acl
