// ge._rt2: the native half of ge.rt2. It links librt2 and not the compiler.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "python/gil/without_gil.h"
#include "python/rt2/dlpack.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/printable.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/executor/open_device.h"
#include "runtime_rt2/model.h"

namespace py = pybind11;

namespace rt2 {
namespace {

using ge::gil::WithoutGil;

// A model's names need not be UTF-8. Python keeps such bytes as it does in the name of a file.
py::str NameToStr(const std::string& name) {
  return py::bytes(name).attr("decode")("utf-8", "surrogateescape");
}

py::tuple Describe(const std::vector<TensorInfo>& infos) {
  py::list described;
  for (const TensorInfo& info : infos) {
    py::list dims;
    for (const DimInfo& dim : info.dims)
      dims.append(py::make_tuple(dim.min, dim.max, NameToStr(dim.name)));
    described.append(py::make_tuple(NameToStr(info.name), Name(info.dtype), dims));
  }
  return {std::move(described)};
}

py::dict Describe(const Metadata& metadata) {
  py::dict fields, custom;
  for (const auto& [name, text] : kMetadataTexts) fields[py::str(name)] = NameToStr(metadata.*text);
  for (const auto& [key, value] : metadata.custom) custom[NameToStr(key)] = NameToStr(value);
  fields["version"] = metadata.version;
  fields["custom"] = custom;
  return fields;
}

// A call does as little as it can for arrays that are ready to use, and leaves the rest to Python.
class NativeModel {
 public:
  // dtype_named(name) gives a NumPy dtype. as_array(value, dtype) gives a dense, aligned array.
  NativeModel(Model model, const py::function& dtype_named, py::function as_array)
      : model_(std::move(model)), as_array_(std::move(as_array)) {
    for (const auto* inputs : {&model_.inputs(), &model_.optional_inputs()}) {
      for (const TensorInfo& input : *inputs) {
        input_indices_[NameToStr(input.name)] = input_types_.size();
        input_types_.emplace_back(dtype_named(Name(input.dtype)));
      }
    }
    for (const TensorInfo& output : model_.outputs()) {
      output_types_.emplace_back(dtype_named(Name(output.dtype)));
    }
  }

  const Model& model() const { return model_; }

  // `runner` is the model, or one of its sessions.
  template <class Runner>
  py::list Run(Runner& runner, const py::dict& feeds, bool on_device) const {
    std::vector<Feed> held(input_types_.size());
    std::vector<TensorView> inputs(held.size());
    for (const auto& [name, value] : feeds) {
      const size_t index = InputIndex(name);
      inputs[index] = Hold(index, value, held[index]);
    }
    std::vector<Tensor> tensors =
        WithoutGil([&] { return on_device ? runner.RunOnDevice(inputs) : runner.Run(inputs); });
    py::list outputs(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (on_device) {
        outputs[i] = DeviceArray(std::move(tensors[i]), output_types_[i], model_.device());
      } else {
        outputs[i] = Adopt(tensors[i], output_types_[i]);
      }
    }
    return outputs;
  }

 private:
  // The dims are copied, as another thread may reshape the array during the run.
  struct Feed {
    py::object array;
    std::vector<int64_t> dims;
  };

  size_t InputIndex(py::handle name) const {
    if (PyObject* index = PyDict_GetItem(input_indices_.ptr(), name.ptr()))
      return PyLong_AsSize_t(index);
    return model_.InputIndex(std::string(py::str(name)));
  }

  static bool IsReady(py::handle value, const py::dtype& dtype) {
    constexpr int kFlags =
        py::detail::npy_api::NPY_ARRAY_C_CONTIGUOUS_ | py::detail::npy_api::NPY_ARRAY_ALIGNED_;
    if (!py::isinstance<py::array>(value)) return false;
    const auto array = py::reinterpret_borrow<py::array>(value);
    return (array.flags() & kFlags) == kFlags && array.dtype().equal(dtype);
  }

  TensorView Hold(size_t index, py::handle value, Feed& feed) const {
    const size_t required = model_.inputs().size();
    const TensorInfo& input =
        index < required ? model_.inputs()[index] : model_.optional_inputs()[index - required];
    const py::dtype& dtype = input_types_[index];
    const bool ready = IsReady(value, dtype);
    if (!ready && IsOnGpu(value)) return HoldOnGpu(input, value, feed);
    const py::array array =
        ready ? py::reinterpret_borrow<py::object>(value) : as_array_(value, dtype);
    feed = {array, {array.shape(), array.shape() + array.ndim()}};
    if (!ready && !IsReady(array, dtype)) {
      throw Error(Code::kInvalidInput, "input '{}': expected {}, but got {}[{}]", input.name,
                  input.TypeText(), std::string(py::str(array.dtype())), Join(feed.dims));
    }
    return {input.dtype, feed.dims, array.data()};
  }

  TensorView HoldOnGpu(const TensorInfo& input, py::handle value, Feed& feed) const {
    if (OpenDevice(model_.device()).has_host_memory()) {
      throw Error(Code::kInvalidInput,
                  "input '{}' is on a GPU; copy it to the host, or load the model with "
                  "device=\"cuda\"",
                  input.name);
    }
    BorrowedTensor tensor = BorrowFromGpu(value, input.name);
    feed = {std::move(tensor.owner), std::move(tensor.dims)};
    return {tensor.dtype, feed.dims, tensor.data};
  }

  static py::array Adopt(Tensor& tensor, const py::dtype& dtype) {
    // Copying a small result is quicker than giving NumPy an owner for it.
    constexpr size_t kMostCopied = 1024;
    if (tensor.byte_size <= kMostCopied) {
      py::array copy(dtype, std::move(tensor.dims));
      std::copy_n(tensor.data.get(), tensor.byte_size,
                  static_cast<std::byte*>(copy.mutable_data()));
      return copy;
    }
    using Memory = std::shared_ptr<std::byte>;
    const std::byte* data = tensor.data.get();
    const py::capsule owner(new Memory(std::move(tensor.data)),
                            [](void* memory) { delete static_cast<Memory*>(memory); });
    return {dtype, std::move(tensor.dims), data, owner};
  }

  Model model_;
  py::function as_array_;
  py::dict input_indices_;
  std::vector<py::dtype> input_types_;
  std::vector<py::dtype> output_types_;
};

struct NativeSession {
  const NativeModel& model;  // Python keeps it alive.
  Session session;
};

Model Load(const std::string& path, const ModelOptions& options) {
  return WithoutGil([&] { return Model(path, options); });
}

Model LoadFromMemory(const py::bytes& file, const ModelOptions& options) {
  const auto bytes = static_cast<std::string_view>(file);
  return WithoutGil([&] { return Model::FromMemory(std::as_bytes(std::span(bytes)), options); });
}

void Bind(py::module_& module) {
  ge::gil::ParkThreadsAtExit();
  static const py::handle error_type =
      py::exception<Error>(module, "Error", PyExc_RuntimeError).release();
  py::register_local_exception_translator([](std::exception_ptr failure) {
    try {
      std::rethrow_exception(std::move(failure));
    } catch (const Error& error) {
      const py::object raised = error_type(Printable(error.what(), "\n\t"));
      raised.attr("_code") = static_cast<int>(error.code());
      py::set_error(error_type, raised);
    }
  });

  py::class_<ModelOptions>(module, "Options")
      .def(py::init<int, std::string, uint64_t, uint64_t, bool, bool>(), py::kw_only(),
           py::arg("threads"), py::arg("device"), py::arg("memory_limit"),
           py::arg("iteration_limit"), py::arg("allow_embedded_code"),
           py::arg("allow_python_runtime"));

  py::class_<DeviceArray>(module, "DeviceArray", "An output that has stayed on the model's device.")
      .def_property_readonly("shape", &DeviceArray::shape)
      .def_property_readonly("dtype", &DeviceArray::dtype)
      .def("numpy", &DeviceArray::ToNumpy, "Returns a copy in the host's memory.")
      .def("__dlpack_device__", &DeviceArray::DlpackDevice)
      .def("__dlpack__", &DeviceArray::Dlpack, py::arg("stream") = py::none());

  py::class_<NativeSession>(module, "Session")
      .def("run", [](NativeSession& self, const py::dict& feeds,
                     bool on_device) { return self.model.Run(self.session, feeds, on_device); })
      .def("length", [](const NativeSession& self) { return self.session.length(); })
      .def("rewind", [](NativeSession& self, int64_t length) { self.session.Rewind(length); })
      .def("reset", [](NativeSession& self) { self.session.Reset(); });

  py::class_<NativeModel>(module, "Model")
      .def(py::init([](const py::bytes& source, bool is_path, const ModelOptions& options,
                       const py::function& dtype_named, const py::function& as_array) {
        return NativeModel(is_path ? Load(source, options) : LoadFromMemory(source, options),
                           dtype_named, as_array);
      }))
      .def("inputs", [](const NativeModel& self) { return Describe(self.model().inputs()); })
      .def("optional_inputs",
           [](const NativeModel& self) { return Describe(self.model().optional_inputs()); })
      .def("outputs", [](const NativeModel& self) { return Describe(self.model().outputs()); })
      .def("states", [](const NativeModel& self) { return Describe(self.model().states()); })
      .def("metadata", [](const NativeModel& self) { return Describe(self.model().metadata()); })
      .def("threads", [](const NativeModel& self) { return self.model().threads(); })
      .def("device", [](const NativeModel& self) { return self.model().device(); })
      .def(
          "session",
          [](const NativeModel& self) { return NativeSession{self, self.model().OpenSession()}; },
          py::keep_alive<0, 1>())
      .def("run", [](const NativeModel& self, const py::dict& feeds, bool on_device) {
        return self.Run(self.model(), feeds, on_device);
      });
}

}  // namespace
}  // namespace rt2

PYBIND11_MODULE(_rt2, module) { rt2::Bind(module); }
