// A tool in the manner of msame, in C++11. Usage: acl_tool MODEL.om sync|async INPUT.bin...
//
// It describes the model, runs it once, and writes output_N.bin. A fault leaves fault_*.bin.
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include "acl/acl.h"
#include "acl/ops/acl_dvpp.h"

namespace {

void Check(aclError status) {
  if (status == ACL_SUCCESS) return;
  std::cout.flush();
  ACL_APP_LOG(ACL_ERROR, "%d: %s", status, aclGetRecentErrMsg());
  std::_Exit(1);
}

std::string Text(const int64_t* dims, size_t count) {
  std::string text = "[";
  for (size_t i = 0; i < count; ++i) text += (i > 0 ? ", " : "") + std::to_string(dims[i]);
  return text + "]";
}

std::string Text(const aclmdlIODims& dims) { return Text(dims.dims, dims.dimCount); }

std::string Text(const aclTensorDesc* desc) {
  std::vector<int64_t> dims(aclGetTensorDescNumDims(desc));
  for (size_t i = 0; i < dims.size(); ++i) Check(aclGetTensorDescDimV2(desc, i, &dims[i]));
  return Text(dims.data(), dims.size());
}

std::string NameIn(const aclmdlDesc* model, const aclmdlIODims& dims) {
  const std::string real = aclmdlGetTensorRealName(model, dims.name);
  return real == dims.name ? real : dims.name + (" for " + real);
}

// Returns the file's name.
std::string Save(const std::string& stem, size_t index, const void* address, size_t size) {
  const std::string name = stem + std::to_string(index) + ".bin";
  std::vector<char> bytes(size);
  Check(aclrtMemcpy(bytes.data(), size, address, size, ACL_MEMCPY_DEVICE_TO_HOST));
  std::ofstream(name).write(bytes.data(), static_cast<std::streamsize>(size));
  return name;
}

void SaveList(const std::string& stem, aclTensorDesc* list, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    aclTensorDesc* item = aclGetTensorDescByIndex(list, i);
    std::cout << Save(stem, i, aclGetTensorDescAddress(item), aclGetTensorDescSize(item)) << ": "
              << aclGetTensorDescName(item) << " " << Text(item) << "\n";
  }
  aclDestroyTensorDesc(list);
}

void OnFault(aclrtExceptionInfo* info) {
  const uint32_t device = aclrtGetDeviceIdFromExceptionInfo(info);
  const uint32_t stream = aclrtGetStreamIdFromExceptionInfo(info);
  char name[64];
  aclTensorDesc *inputs = nullptr, *outputs = nullptr;
  size_t input_count = 0, output_count = 0;
  Check(aclmdlCreateAndGetOpDesc(device, stream, aclrtGetTaskIdFromExceptionInfo(info), name,
                                 sizeof name, &inputs, &input_count, &outputs, &output_count));
  std::cout << "fault " << aclrtGetErrorCodeFromExceptionInfo(info) << " of '" << name
            << "' on device " << device << ", stream " << stream << "\n";
  SaveList("fault_input_", inputs, input_count);
  SaveList("fault_output_", outputs, output_count);
}

aclmdlDataset* ReadInputs(aclmdlDesc* model, const std::vector<std::string>& files) {
  aclmdlDataset* dataset = aclmdlCreateDataset();
  for (size_t i = 0; i < files.size(); ++i) {
    aclmdlIODims dims, stored;
    Check(aclmdlGetInputDims(model, i, &dims));
    Check(aclmdlGetInputDimsV2(model, i, &stored));
    size_t index = 0;
    Check(aclmdlGetInputIndexByName(model, dims.name, &index));
    std::cout << "input " << NameIn(model, dims) << ": format " << aclmdlGetInputFormat(model, i)
              << ", " << aclmdlGetInputSizeByIndex(model, i) << " bytes, " << Text(dims)
              << ", stored as " << Text(stored) << "\n";
    std::ifstream file(files.at(index));
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    void* memory = nullptr;
    Check(acldvppMalloc(&memory, bytes.size()));
    Check(aclrtMemcpy(memory, bytes.size(), bytes.data(), bytes.size(), ACL_MEMCPY_HOST_TO_DEVICE));
    Check(aclmdlAddDatasetBuffer(dataset, aclCreateDataBuffer(memory, bytes.size())));
  }
  return dataset;
}

aclmdlDataset* EmptyOutputs(aclmdlDesc* model) {
  aclmdlDataset* dataset = aclmdlCreateDataset();
  for (size_t i = 0; i < aclmdlGetNumOutputs(model); ++i) {
    aclmdlIODims dims;
    Check(aclmdlGetOutputDims(model, i, &dims));
    const size_t size = aclmdlGetOutputSizeByIndex(model, i);
    std::cout << "output " << NameIn(model, dims) << ": format " << aclmdlGetOutputFormat(model, i)
              << ", " << size << " bytes, " << Text(dims) << "\n";
    Check(aclmdlAddDatasetBuffer(dataset, aclCreateDataBuffer(nullptr, size)));
  }
  return dataset;
}

}  // namespace

int main(int argc, char** argv) {
  uint32_t id = 0;
  aclrtStream stream = nullptr;
  aclmdlDesc* model = aclmdlCreateDesc();
  Check(aclInit(nullptr));
  Check(aclrtSetDevice(0));
  Check(aclrtCreateStream(&stream));
  Check(aclrtSetExceptionInfoCallback(OnFault));
  Check(aclmdlLoadFromFile(argv[1], &id));
  Check(aclmdlGetDesc(model, id));
  ACL_APP_LOG(ACL_INFO, "the model is loaded");
  aclmdlDataset* inputs = ReadInputs(model, {argv + 3, argv + argc});
  aclmdlDataset* outputs = EmptyOutputs(model);
  Check(std::string(argv[2]) == "async" ? aclmdlExecuteAsync(id, inputs, outputs, stream)
                                        : aclmdlExecute(id, inputs, outputs));
  for (size_t i = 0; i < aclmdlGetNumOutputs(model); ++i) {
    const aclTensorDesc* desc = aclmdlGetDatasetTensorDesc(outputs, i);
    const std::string dims = Text(desc);
    Check(aclrtSynchronizeStream(stream));
    const void* address = aclGetDataBufferAddr(aclmdlGetDatasetBuffer(outputs, i));
    std::cout << Save("output_", i, address, aclGetTensorDescSize(desc)) << ": " << dims << "\n";
  }
}
