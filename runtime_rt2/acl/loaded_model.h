// The models that the program holds ids of.
#pragma once

#include <acl/omkit.h>

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime_rt2/acl/description.h"

namespace rt2::acl {

struct LoadedModel {
  Model model;
  std::shared_ptr<Description> description;
  bool is_in_bundle = false;
  // Filled when they are first asked for, under HandleMutex. The entries point into the texts.
  mutable std::vector<std::pair<std::string, std::string>> metadata_texts;
  mutable std::vector<omkitMetadataEntry> metadata_entries;
};

// The caller holds HandleMutex. Runs keep a model alive past aclmdlUnload.
const std::shared_ptr<const LoadedModel>& ModelOf(uint32_t id);

}  // namespace rt2::acl
