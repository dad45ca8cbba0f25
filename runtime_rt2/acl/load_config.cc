// aclmdlLoadWithConfig, which gathers the arguments of the other ways to load.
#include <cstring>
#include <string>

#include "runtime_rt2/acl/handles.h"

namespace rt2::acl {
namespace {

struct LoadConfig {
  static constexpr std::string_view kName = "configuration";
  static constexpr aclError kBadHandle = ACL_ERROR_INVALID_PARAM;
  size_t type = 0;
  std::string path;
  const void* bytes = nullptr;
  size_t size = 0;
};

template <class T>
T ValueAt(const void* address, size_t size) {
  T value{};
  if (size != sizeof(T))
    throw Refusal(ACL_ERROR_INVALID_PARAM, "valueSize is {}; expected {}", size, sizeof(T));
  std::memcpy(static_cast<void*>(&value), address, sizeof(T));
  return value;
}

}  // namespace
}  // namespace rt2::acl

using namespace rt2::acl;
using Configs = Handles<LoadConfig>;

aclmdlConfigHandle* aclmdlCreateConfigHandle() {
  return LockedOr<aclmdlConfigHandle*>(nullptr,
                                       [] { return Configs::Add<aclmdlConfigHandle>({}); });
}

aclError aclmdlDestroyConfigHandle(aclmdlConfigHandle* handle) {
  return Locked([&] { Configs::Remove(handle); });
}

aclError aclmdlSetConfigOpt(aclmdlConfigHandle* handle, aclmdlConfigAttr attr,
                            const void* attrValue, size_t valueSize) {
  return Locked([&] {
    LoadConfig& config = Configs::Get(handle);
    NotNull(attrValue, "attrValue");
    switch (attr) {
      case ACL_MDL_LOAD_TYPE_SIZET:
        config.type = ValueAt<size_t>(attrValue, valueSize);
        return;
      case ACL_MDL_PATH_PTR:
        config.path = NotNull(ValueAt<const char*>(attrValue, valueSize), "the path");
        return;
      case ACL_MDL_MEM_ADDR_PTR:
        config.bytes = ValueAt<const void*>(attrValue, valueSize);
        return;
      case ACL_MDL_MEM_SIZET:
        config.size = ValueAt<size_t>(attrValue, valueSize);
        return;
      case ACL_MDL_PRIORITY_INT32:
      case ACL_MDL_WEIGHT_ADDR_PTR:
      case ACL_MDL_WEIGHT_SIZET:
      case ACL_MDL_WORKSPACE_ADDR_PTR:
      case ACL_MDL_WORKSPACE_SIZET:
        return;
    }
    throw Refusal(ACL_ERROR_INVALID_PARAM, "there is no attribute {}", static_cast<int>(attr));
  });
}

aclError aclmdlLoadWithConfig(const aclmdlConfigHandle* handle, uint32_t* modelId) {
  LoadConfig config;
  const aclError status = Locked([&] {
    config = Configs::Get(handle);
    if (config.type < ACL_MDL_LOAD_FROM_FILE || config.type > ACL_MDL_LOAD_FROM_MEM_WITH_MEM) {
      throw Refusal(ACL_ERROR_INVALID_PARAM,
                    "ACL_MDL_LOAD_TYPE_SIZET is {}; set it to one of ACL_MDL_LOAD_FROM_*",
                    config.type);
    }
  });
  if (status != ACL_SUCCESS) return status;
  return config.type >= ACL_MDL_LOAD_FROM_MEM
             ? aclmdlLoadFromMem(config.bytes, config.size, modelId)
             : aclmdlLoadFromFile(config.path.c_str(), modelId);
}
