// A model as ACL presents it.
#pragma once

#include <acl/omkit.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime_rt2/acl/dataset.h"
#include "runtime_rt2/model.h"

namespace rt2::acl {

using Dims = std::vector<int64_t>;

struct Port {
  std::string name;
  std::string short_name;  // Without the producer that an output's name begins with.
  TensorDesc desc;         // With -1 for an open size.
  size_t most_bytes = 0;   // 0 if there is no bound.
};

enum class GearKind : uint8_t { kBatch, kImageSize, kDims };

struct Gear {
  // What a program sets: the batch, the height and width, or all dims of all inputs.
  std::vector<int64_t> key;
  std::vector<Dims> input_dims;
  std::vector<Dims> output_dims;
};

// It outlives the model in each aclmdlDesc. Only current_gear changes, under HandleMutex.
struct Description {
  std::vector<Port> inputs;  // With the extra one, if there are gears.
  std::vector<Port> outputs;
  std::optional<GearKind> gear_kind;
  std::vector<Gear> gears;
  size_t largest_gear = 0;
  size_t current_gear = 0;

  // Throws, listing the gears, if there is no such gear.
  size_t GearIndex(const std::vector<int64_t>& key) const;
};

std::shared_ptr<Description> Describe(const Model& model);

struct LoadedModel {
  Model model;
  std::shared_ptr<Description> description;
  // Filled when they are first asked for, under HandleMutex. The entries point into the texts.
  mutable std::vector<std::pair<std::string, std::string>> metadata_texts;
  mutable std::vector<omkitMetadataEntry> metadata_entries;
};

// The caller holds HandleMutex. Runs keep a model alive past aclmdlUnload.
const std::shared_ptr<const LoadedModel>& ModelOf(uint32_t id);

}  // namespace rt2::acl
