#include "runtime_rt2/acl/dataset.h"

#include <algorithm>
#include <utility>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/base/half.h"
#include "runtime_rt2/contracts/operand.h"

namespace rt2::acl {

size_t TensorDesc::ElementCount() const {
  const bool open = std::ranges::any_of(dims, [](int64_t size) { return size < 0; });
  return open ? 0 : CheckedElementCount(dims);
}

void Dataset::Entry::SetDesc(TensorDesc value) {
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
  return rt2::SizeOf(static_cast<rt2::DataType>(dataType));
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
  Locked([&] { Descs::All().erase(desc); });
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
  return LockedOr<size_t>(0, [&] { return Descs::Get(desc).dims.size(); });
}

aclError aclGetTensorDescDimV2(const aclTensorDesc* desc, size_t index, int64_t* dimSize) {
  return Locked([&] { *NotNull(dimSize, "dimSize") = ItemAt(Descs::Get(desc).dims, index); });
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
