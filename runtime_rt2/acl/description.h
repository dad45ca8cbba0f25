// A model's inputs, outputs and gears, as ACL presents them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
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
  std::string alias;       // The name, if that fits in an aclmdlIODims.
  bool is_nv12 = false;

  // An NV12 image [n, h, w, 3] is stored as [n, 1.5 h, w, 1]. Other dims stay as they are.
  Dims ImageDims() const;
  Dims StoredDims(Dims dims) const;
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
  std::vector<Port> inputs;           // With the extra one, if there are gears.
  std::vector<Port> optional_inputs;  // They follow those, and are not counted.
  std::vector<Port> outputs;
  std::optional<GearKind> gear_kind;
  std::vector<Gear> gears;
  size_t largest_gear = 0;
  size_t current_gear = 0;

  const Port& Input(size_t index) const;  // Optional or not. Throws past the end.
  // Throws, listing the gears, if there is no such gear.
  size_t GearIndex(const std::vector<int64_t>& key) const;
};

std::shared_ptr<Description> Describe(const Model& model);

}  // namespace rt2::acl
