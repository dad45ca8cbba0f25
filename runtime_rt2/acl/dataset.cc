#include "runtime_rt2/acl/dataset.h"

#include <algorithm>
#include <span>
#include <utility>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/base/half.h"
#include "runtime_rt2/contracts/operand.h"

namespace rt2::acl {

size_t TensorDesc::ElementCount() const {
  const bool open = std::ranges::any_of(dims, [](int64_t size) { return size < 0; });
  return open ? 0 : CheckedElementCount(dims);
}

aclTensorDesc* AddDescList(std::vector<TensorDesc> items) {
  if (items.empty()) return nullptr;
  for (TensorDesc& item : std::span(items).subspan(1))
    items[0].rest_of_list.push_back(Handles<TensorDesc>::Add<aclTensorDesc>(std::move(item)));
  return Handles<TensorDesc>::Add<aclTensorDesc>(std::move(items[0]));
}

void Dataset::Entry::SetDesc(TensorDesc value) {
  value.rest_of_list.clear();
  if (!Handles<TensorDesc>::All().contains(desc))
    desc = Handles<TensorDesc>::Add<aclTensorDesc>({});
  Handles<TensorDesc>::Get(desc) = std::move(value);
}

}  // namespace rt2::acl

using namespace rt2::acl;
using Buffers = Handles<DataBuffer>;
using Descs = Handles<TensorDesc>;
using Datasets = Handles<Dataset>;

size_t aclDataTypeSize(aclDataType dataType) {
  // clang-format off
  switch (dataType) {
    case ACL_HIFLOAT8:
    case ACL_FLOAT8_E5M2:
    case ACL_FLOAT8_E4M3FN: return 1;
    case ACL_COMPLEX32: return 4;
    case ACL_COMPLEX64: return 8;
    case ACL_COMPLEX128: return 16;
    case ACL_STRING:
    case ACL_INT4:
    case ACL_UINT1: return 0;
    default: return rt2::SizeOf(static_cast<rt2::DataType>(dataType));
  }
  // clang-format on
}

float aclFloat16ToFloat(aclFloat16 value) { return rt2::Float16ToFloat(value); }
aclFloat16 aclFloatToFloat16(float value) { return rt2::FloatToFloat16(value); }

aclDataBuffer* aclCreateDataBuffer(void* data, size_t size) {
  return LockedOr<aclDataBuffer*>(nullptr,
                                  [&] { return Buffers::Add<aclDataBuffer>({data, size}); });
}

aclError aclDestroyDataBuffer(const aclDataBuffer* dataBuffer) {
  return Locked([&] { Buffers::Remove(dataBuffer); });
}

aclError aclUpdateDataBuffer(aclDataBuffer* dataBuffer, void* data, size_t size) {
  return Locked([&] { Buffers::Get(dataBuffer) = {data, size}; });
}

void* aclGetDataBufferAddr(const aclDataBuffer* dataBuffer) {
  return LockedOr<void*>(nullptr, [&] { return Buffers::Get(dataBuffer).data; });
}

uint32_t aclGetDataBufferSize(const aclDataBuffer* dataBuffer) {
  return std::min<size_t>(aclGetDataBufferSizeV2(dataBuffer), UINT32_MAX);
}

size_t aclGetDataBufferSizeV2(const aclDataBuffer* dataBuffer) {
  return LockedOr<size_t>(0, [&] { return Buffers::Get(dataBuffer).size; });
}

aclTensorDesc* aclCreateTensorDesc(aclDataType dataType, int numDims, const int64_t* dims,
                                   aclFormat format) {
  return LockedOr<aclTensorDesc*>(nullptr, [&] {
    if (numDims < 0 || numDims > ACL_MAX_DIM_CNT) {
      throw Refusal(ACL_ERROR_INVALID_PARAM, "numDims is {}; expected 0 to {}", numDims,
                    ACL_MAX_DIM_CNT);
    }
    if (numDims > 0) NotNull(dims, "dims");
    return Descs::Add<aclTensorDesc>({dataType, format, {dims, dims + numDims}});
  });
}

void aclDestroyTensorDesc(const aclTensorDesc* desc) {
  Locked([&] {
    const auto removed = Descs::All().extract(desc);
    if (removed.empty()) return;
    for (const aclTensorDesc* item : removed.mapped().rest_of_list) Descs::All().erase(item);
  });
}

aclDataType aclGetTensorDescType(const aclTensorDesc* desc) {
  return LockedOr(ACL_DT_UNDEFINED, [&] { return Descs::Get(desc).dtype; });
}

aclFormat aclGetTensorDescFormat(const aclTensorDesc* desc) {
  return LockedOr(ACL_FORMAT_UNDEFINED, [&] { return Descs::Get(desc).format; });
}

size_t aclGetTensorDescSize(const aclTensorDesc* desc) {
  return LockedOr<size_t>(0, [&] { return Descs::Get(desc).ByteCount(); });
}

size_t aclGetTensorDescElementCount(const aclTensorDesc* desc) {
  return LockedOr<size_t>(0, [&] { return Descs::Get(desc).ElementCount(); });
}

size_t aclGetTensorDescNumDims(const aclTensorDesc* desc) {
  return LockedOr<size_t>(0, [&] {
    constexpr int64_t kAnyRank = -2;
    const std::vector<int64_t>& dims = Descs::Get(desc).dims;
    return dims.size() == 1 && dims[0] == kAnyRank ? ACL_UNKNOWN_RANK : dims.size();
  });
}

aclError aclGetTensorDescDimV2(const aclTensorDesc* desc, size_t index, int64_t* dimSize) {
  return Locked([&] { *NotNull(dimSize, "dimSize") = ItemAt(Descs::Get(desc).dims, index); });
}

int64_t aclGetTensorDescDim(const aclTensorDesc* desc, size_t index) {
  return LockedOr<int64_t>(-1, [&] { return ItemAt(Descs::Get(desc).dims, index); });
}

void aclSetTensorDescName(aclTensorDesc* desc, const char* name) {
  Locked([&] { Descs::Get(desc).name = NotNull(name, "name"); });
}

const char* aclGetTensorDescName(aclTensorDesc* desc) {
  return LockedOr<const char*>("", [&] { return Descs::Get(desc).name.c_str(); });
}

aclTensorDesc* aclGetTensorDescByIndex(aclTensorDesc* desc, size_t index) {
  return LockedOr<aclTensorDesc*>(nullptr, [&] {
    const std::vector<aclTensorDesc*>& rest = Descs::Get(desc).rest_of_list;
    CheckIndex(index, 1 + rest.size());
    return index == 0 ? desc : rest[index - 1];
  });
}

void* aclGetTensorDescAddress(const aclTensorDesc* desc) {
  return LockedOr<void*>(nullptr, [&] { return Descs::Get(desc).address; });
}

aclmdlDataset* aclmdlCreateDataset() {
  return LockedOr<aclmdlDataset*>(nullptr, [] { return Datasets::Add<aclmdlDataset>({}); });
}

aclError aclmdlDestroyDataset(const aclmdlDataset* dataset) {
  return Locked([&] {
    const Dataset removed = Datasets::Remove(dataset);
    for (const Dataset::Entry& entry : removed.entries) Descs::All().erase(entry.desc);
  });
}

aclError aclmdlAddDatasetBuffer(aclmdlDataset* dataset, aclDataBuffer* dataBuffer) {
  return Locked([&] {
    Buffers::Get(dataBuffer);
    Datasets::Get(dataset).entries.push_back({dataBuffer});
  });
}

size_t aclmdlGetDatasetNumBuffers(const aclmdlDataset* dataset) {
  return LockedOr<size_t>(0, [&] { return Datasets::Get(dataset).entries.size(); });
}

aclDataBuffer* aclmdlGetDatasetBuffer(const aclmdlDataset* dataset, size_t index) {
  return LockedOr<aclDataBuffer*>(
      nullptr, [&] { return ItemAt(Datasets::Get(dataset).entries, index).buffer; });
}

aclError aclmdlSetDatasetTensorDesc(aclmdlDataset* dataset, aclTensorDesc* tensorDesc,
                                    size_t index) {
  return Locked([&] {
    Dataset::Entry& entry = ItemAt(Datasets::Get(dataset).entries, index);
    // Programs pass NULL for outputs, to ask for their dims. Every run gives those anyway.
    if (tensorDesc != nullptr) entry.SetDesc(Descs::Get(tensorDesc));
  });
}

aclTensorDesc* aclmdlGetDatasetTensorDesc(const aclmdlDataset* dataset, size_t index) {
  return LockedOr<aclTensorDesc*>(
      nullptr, [&] { return ItemAt(Datasets::Get(dataset).entries, index).desc; });
}
