// The functions of libascendcl under their Python names.
#include <acl/omkit.h>
#include <acl/ops/acl_dvpp.h>

#include <array>
#include <span>
#include <vector>

#include "python/acl/bindings.h"
#include "python/acl/calls.h"

namespace ge::pyacl {
namespace {

using enum Duration;

py::object CreateTensorDesc(py::handle type, py::handle sizes, py::handle format) {
  const std::vector<int64_t> dims = DimsFromPython(sizes);
  return ToPython(aclCreateTensorDesc(FromPython<aclDataType>(type), static_cast<int>(dims.size()),
                                      dims.data(), FromPython<aclFormat>(format)));
}

py::tuple GetInputDynamicDims(py::handle desc, py::handle index, py::handle room) {
  const auto* model = FromPython<const aclmdlDesc*>(desc);
  size_t count = 0;
  aclmdlGetInputDynamicGearCount(model, FromPython<size_t>(index), &count);
  std::vector<aclmdlIODims> gears(std::min(count, FromPython<size_t>(room)));
  const aclError status =
      aclmdlGetInputDynamicDims(model, FromPython<size_t>(index), gears.data(), gears.size());
  py::list list;
  if (status != ACL_SUCCESS) gears.clear();
  for (const aclmdlIODims& gear : gears) list.append(ToPython(gear));
  return py::make_tuple(list, status);
}

py::tuple GetMetadata(py::handle model) {
  const omkitMetadataEntry* entries = nullptr;
  size_t count = 0;
  const aclError status = omkitMdlGetMetadata(FromPython<uint32_t>(model), &entries, &count);
  py::dict fields;
  for (const omkitMetadataEntry& entry : std::span(entries, count)) {
    fields[ToPython(std::string_view(entry.name, entry.nameLength))] =
        ToPython(std::string_view(entry.value, entry.valueLength));
  }
  return py::make_tuple(fields, status);
}

aclError SetConfigOpt(py::handle config, py::handle attribute, py::handle value) {
  const auto attr = FromPython<aclmdlConfigAttr>(attribute);
  const auto set = [&](const auto& held) {
    return aclmdlSetConfigOpt(FromPython<aclmdlConfigHandle*>(config), attr,
                              static_cast<const void*>(&held), sizeof held);
  };
  if (attr == ACL_MDL_PRIORITY_INT32) return set(FromPython<int32_t>(value));
  if (attr != ACL_MDL_PATH_PTR) return set(FromPython<size_t>(value));
  PyObject** path = &value.ptr();
  return set(Parameter<const char*>(path).get());
}

// The name has all the room that it needs, whatever the program offers.
py::tuple CreateAndGetOpDesc(uint32_t device, uint32_t stream, uint32_t task, size_t /*room*/) {
  std::array<char, 4096> name{};
  aclTensorDesc *inputs = nullptr, *outputs = nullptr;
  size_t input_count = 0, output_count = 0;
  const aclError status = aclmdlCreateAndGetOpDesc(device, stream, task, name.data(), name.size(),
                                                   &inputs, &input_count, &outputs, &output_count);
  return py::make_tuple(ToPython(std::string_view(name.data())), ToPython(inputs), input_count,
                        ToPython(outputs), output_count, status);
}

void AppLog(aclLogLevel level, const char* function, const char* file, uint32_t line,
            const char* text) {
  aclAppLog(level, function, file, line, "%s", text);
}

// These two also give back the dataset that they change.
aclError AddDatasetBuffer(aclmdlDataset* dataset, aclDataBuffer* buffer, aclmdlDataset** same) {
  return aclmdlAddDatasetBuffer(*same = dataset, buffer);
}

aclError SetDatasetTensorDesc(aclmdlDataset* dataset, aclTensorDesc* desc, size_t index,
                              aclmdlDataset** same) {
  return aclmdlSetDatasetTensorDesc(*same = dataset, desc, index);
}

void BindBase(py::module_& m) {
  Define(m, "init", aclInit);
  Define(m, "finalize", aclFinalize, kLong);
  Define(m, "get_recent_err_msg", aclGetRecentErrMsg);
  Define(m, "get_version", aclrtGetVersion);
  Define(m, "get_soc_name", aclrtGetSocName);
  Define(m, "_app_log", AppLog);
  Define(m, "data_type_size", aclDataTypeSize);
  Define(m, "float16_to_float", aclFloat16ToFloat);
  Define(m, "float_to_float16", aclFloatToFloat16);

  Define(m, "get_data_buffer_addr", aclGetDataBufferAddr);
  Define(m, "get_data_buffer_size", aclGetDataBufferSize);
  Define(m, "get_data_buffer_size_v2", aclGetDataBufferSizeV2);

  m.def("create_tensor_desc", CreateTensorDesc);
  Define(m, "destroy_tensor_desc", aclDestroyTensorDesc);
  Define(m, "get_tensor_desc_type", aclGetTensorDescType);
  Define(m, "get_tensor_desc_format", aclGetTensorDescFormat);
  Define(m, "get_tensor_desc_size", aclGetTensorDescSize);
  Define(m, "get_tensor_desc_element_count", aclGetTensorDescElementCount);
  Define(m, "get_tensor_desc_num_dims", aclGetTensorDescNumDims);
  Define(m, "get_tensor_desc_dim_v2", aclGetTensorDescDimV2);
  Define(m, "get_tensor_desc_dim", aclGetTensorDescDim);
  Define(m, "get_tensor_desc_name", aclGetTensorDescName);
  Define(m, "set_tensor_desc_name", aclSetTensorDescName);
  Define(m, "get_tensor_desc_by_index", aclGetTensorDescByIndex);
  Define(m, "get_tensor_desc_address", aclGetTensorDescAddress);
}

void BindRuntime(py::module_& m) {
  Define(m, "set_device", aclrtSetDevice, kLong);
  Define(m, "reset_device", aclrtResetDevice, kLong);
  Define(m, "reset_device_force", aclrtResetDeviceForce, kLong);
  Define(m, "synchronize_device_with_timeout", aclrtSynchronizeDeviceWithTimeout, kLong);
  Define(m, "get_device", aclrtGetDevice);
  Define(m, "get_device_count", aclrtGetDeviceCount);
  Define(m, "get_run_mode", aclrtGetRunMode);

  Define(m, "create_context", aclrtCreateContext, kLong);
  Define(m, "destroy_context", aclrtDestroyContext, kLong);
  Define(m, "set_context", aclrtSetCurrentContext);
  Define(m, "get_context", aclrtGetCurrentContext);

  Define(m, "create_stream", aclrtCreateStream);
  Define(m, "create_stream_with_config", aclrtCreateStreamWithConfig);
  Define(m, "synchronize_stream_with_timeout", aclrtSynchronizeStreamWithTimeout, kLong);
  Define(m, "stream_query", aclrtStreamQuery);
  Define(m, "destroy_stream", aclrtDestroyStream, kLong);
  Define(m, "subscribe_report", aclrtSubscribeReport);
  Define(m, "unsubscribe_report", aclrtUnSubscribeReport);
  Define(m, "process_report", aclrtProcessReport, kLong);

  Define(m, "create_event", aclrtCreateEvent);
  Define(m, "create_event_with_flag", aclrtCreateEventWithFlag);
  Define(m, "destroy_event", aclrtDestroyEvent, kLong);
  Define(m, "record_event", aclrtRecordEvent);
  Define(m, "reset_event", aclrtResetEvent);
  Define(m, "synchronize_event", aclrtSynchronizeEvent, kLong);
  Define(m, "synchronize_event_with_timeout", aclrtSynchronizeEventWithTimeout, kLong);
  Define(m, "stream_wait_event", aclrtStreamWaitEvent);
  Define(m, "query_event", aclrtQueryEvent);
  Define(m, "query_event_status", aclrtQueryEventStatus);
  Define(m, "event_elapsed_time", aclrtEventElapsedTime);

  Define(m, "get_device_id_from_exception_info", aclrtGetDeviceIdFromExceptionInfo);
  Define(m, "get_stream_id_from_exception_info", aclrtGetStreamIdFromExceptionInfo);
  Define(m, "get_task_id_from_exception_info", aclrtGetTaskIdFromExceptionInfo);
  Define(m, "get_error_code_from_exception_info", aclrtGetErrorCodeFromExceptionInfo);

  Define(m, "malloc", aclrtMalloc);
  Define(m, "malloc_align32", aclrtMallocAlign32);
  Define(m, "malloc_cached", aclrtMallocCached);
  Define(m, "mem_flush", aclrtMemFlush);
  Define(m, "mem_invalidate", aclrtMemInvalidate);
  Define(m, "get_mem_info", aclrtGetMemInfo);
  Define(m, "malloc_host", aclrtMallocHost);
  Define(m, "memset", aclrtMemset, kLong);
  Define(m, "memset_async", aclrtMemsetAsync);
  Define(m, "memcpy", aclrtMemcpy, kLong);
  Define(m, "memcpy_async", aclrtMemcpyAsync);
  Define(m, "memcpy2d", aclrtMemcpy2d, kLong);
  Define(m, "memcpy2d_async", aclrtMemcpy2dAsync);
}

void BindModels(py::module_& m) {
  Define(m, "load_from_file", aclmdlLoadFromFile, kInterruptible);
  Define(m, "load_from_mem", aclmdlLoadFromMem, kInterruptible);
  Define(m, "load_from_file_with_mem", aclmdlLoadFromFileWithMem, kInterruptible);
  Define(m, "query_size", aclmdlQuerySize, kInterruptible);
  Define(m, "load_from_mem_with_mem", aclmdlLoadFromMemWithMem, kInterruptible);
  Define(m, "query_size_from_mem", aclmdlQuerySizeFromMem, kInterruptible);
  Define(m, "unload", aclmdlUnload, kLong);
  Define(m, "execute", aclmdlExecute, kInterruptible);
  Define(m, "execute_async", aclmdlExecuteAsync, kLong);
  m.def("get_metadata", GetMetadata);
  m.def("create_and_get_op_desc", CreateAndGetOpDesc);

  Define(m, "create_config_handle", aclmdlCreateConfigHandle);
  Define(m, "destroy_config_handle", aclmdlDestroyConfigHandle);
  m.def("set_config_opt", SetConfigOpt);
  Define(m, "load_with_config", aclmdlLoadWithConfig, kInterruptible);

  Define(m, "bundle_load_from_file", aclmdlBundleLoadFromFile, kInterruptible);
  Define(m, "bundle_load_from_mem", aclmdlBundleLoadFromMem, kInterruptible);
  Define(m, "bundle_get_model_num", aclmdlBundleGetModelNum);
  Define(m, "bundle_get_model_id", aclmdlBundleGetModelId);
  Define(m, "bundle_unload", aclmdlBundleUnload, kLong);

  Define(m, "create_desc", aclmdlCreateDesc);
  Define(m, "destroy_desc", aclmdlDestroyDesc);
  Define(m, "get_desc", aclmdlGetDesc);
  Define(m, "get_num_inputs", aclmdlGetNumInputs);
  Define(m, "get_num_outputs", aclmdlGetNumOutputs);
  Define(m, "get_input_size_by_index", aclmdlGetInputSizeByIndex);
  Define(m, "get_output_size_by_index", aclmdlGetOutputSizeByIndex);
  Define(m, "get_input_dims", aclmdlGetInputDims);
  Define(m, "get_input_dims_v2", aclmdlGetInputDimsV2);
  Define(m, "get_tensor_real_name", aclmdlGetTensorRealName);
  Define(m, "get_output_dims", aclmdlGetOutputDims);
  Define(m, "get_cur_output_dims", aclmdlGetCurOutputDims);
  Define(m, "get_input_name_by_index", aclmdlGetInputNameByIndex);
  Define(m, "get_output_name_by_index", aclmdlGetOutputNameByIndex);
  Define(m, "get_input_data_type", aclmdlGetInputDataType);
  Define(m, "get_output_data_type", aclmdlGetOutputDataType);
  Define(m, "get_input_format", aclmdlGetInputFormat);
  Define(m, "get_output_format", aclmdlGetOutputFormat);
  Define(m, "get_input_index_by_name", aclmdlGetInputIndexByName);
  Define(m, "get_output_index_by_name", aclmdlGetOutputIndexByName);

  Define(m, "create_dataset", aclmdlCreateDataset);
  Define(m, "destroy_dataset", aclmdlDestroyDataset);
  Define(m, "add_dataset_buffer", AddDatasetBuffer);
  Define(m, "get_dataset_num_buffers", aclmdlGetDatasetNumBuffers);
  Define(m, "get_dataset_buffer", aclmdlGetDatasetBuffer);
  Define(m, "set_dataset_tensor_desc", SetDatasetTensorDesc);
  Define(m, "get_dataset_tensor_desc", aclmdlGetDatasetTensorDesc);

  Define(m, "set_dynamic_batch_size", aclmdlSetDynamicBatchSize);
  Define(m, "set_dynamic_hw_size", aclmdlSetDynamicHWSize);
  Define(m, "set_input_dynamic_dims", aclmdlSetInputDynamicDims);
  Define(m, "get_dynamic_batch", aclmdlGetDynamicBatch);
  Define(m, "get_dynamic_hw", aclmdlGetDynamicHW);
  Define(m, "get_input_dynamic_gear_count", aclmdlGetInputDynamicGearCount);
  m.def("get_input_dynamic_dims", GetInputDynamicDims);
}

}  // namespace

void BindFunctions(Modules& modules) {
  BindBase(modules.base);
  BindRuntime(modules.rt);
  BindModels(modules.mdl);
  Define(modules.media, "dvpp_malloc", acldvppMalloc);
}

}  // namespace ge::pyacl
