// What stands behind aclDataBuffer, aclTensorDesc and aclmdlDataset.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "runtime_rt2/acl/handles.h"

namespace rt2::acl {

struct DataBuffer {
  static constexpr std::string_view kName = "data buffer";
  static constexpr aclError kBadHandle = ACL_ERROR_INVALID_PARAM;
  void* data;
  size_t size;
};

struct TensorDesc {
  static constexpr std::string_view kName = "tensor description";
  static constexpr aclError kBadHandle = ACL_ERROR_INVALID_PARAM;
  aclDataType dtype = ACL_DT_UNDEFINED;
  aclFormat format = ACL_FORMAT_ND;
  std::vector<int64_t> dims;
  std::string name;
  void* address = nullptr;
  // A list of descriptions is its first item, which owns the others.
  std::vector<aclTensorDesc*> rest_of_list;

  // Both are 0 if a size is open.
  size_t ElementCount() const;
  size_t ByteCount() const { return ElementCount() * aclDataTypeSize(dtype); }
};

// NULL if there are no items. The caller holds HandleMutex.
aclTensorDesc* AddDescList(std::vector<TensorDesc> items);

struct Dataset {
  static constexpr std::string_view kName = "dataset";
  static constexpr aclError kBadHandle = ACL_ERROR_INVALID_PARAM;

  struct Entry {
    aclDataBuffer* buffer;
    aclTensorDesc* desc = nullptr;  // The dataset's own.

    void SetDesc(TensorDesc value);
  };

  std::vector<Entry> entries;
  std::vector<int64_t> gear;  // Empty until one is set.
};

}  // namespace rt2::acl
