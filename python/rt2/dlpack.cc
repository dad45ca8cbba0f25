#include "python/rt2/dlpack.h"

#include <dlpack/dlpack.h>

#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/executor/open_device.h"

namespace py = pybind11;

namespace rt2 {
namespace {

// Debian 12's dlpack.h is older than this type code.
constexpr uint8_t kBoolCode = 6;
// The protocol's number for CUDA's default stream, which all runs are ordered with.
constexpr int kDefaultStream = 1;
constexpr const char* kUnusedCapsule = "dltensor";

DLDataType DlpackType(DataType dtype) {
  uint8_t code = IsFloat(dtype) ? kDLFloat : IsSignedInteger(dtype) ? kDLInt : kDLUInt;
  if (dtype == DataType::kBfloat16) code = kDLBfloat;
  if (dtype == DataType::kBool) code = kBoolCode;
  return {code, static_cast<uint8_t>(8 * SizeOf(dtype)), 1};
}

DataType TypeOf(DLDataType type) {
  for (uint8_t number = 0; number < static_cast<uint8_t>(DataType::kUndefined); ++number) {
    const auto dtype = static_cast<DataType>(number);
    const DLDataType same = DlpackType(dtype);
    if (same.code == type.code && same.bits == type.bits && type.lanes == 1) return dtype;
  }
  return DataType::kUndefined;
}

py::tuple DeviceNumbers(const Device& device) {
  return py::make_tuple(static_cast<int>(device.has_host_memory() ? kDLCPU : kDLCUDA), 0);
}

Tensor CopyOf(const Tensor& tensor, Device& from, Device& to) {
  Tensor copy = {tensor.dtype, tensor.dims, to.Allocate(tensor.byte_size), tensor.byte_size};
  if (copy.byte_size > 0) from.Copy(copy.data.get(), tensor.data.get(), copy.byte_size);
  return copy;
}

}  // namespace

bool IsOnGpu(py::handle value) {
  const py::object ask = py::getattr(value, "__dlpack_device__", py::none());
  return !ask.is_none() && py::int_(py::tuple(ask())[0]).cast<int>() == kDLCUDA;
}

BorrowedTensor BorrowFromGpu(py::handle value, const std::string& input) {
  // Asked first, as a producer may refuse the stream of another GPU in words of its own.
  if (const int gpu = py::int_(py::tuple(value.attr("__dlpack_device__")())[1]).cast<int>();
      gpu != 0) {
    throw Error(Code::kInvalidInput,
                "input '{}' is on GPU {}, but models run on GPU 0; move it there, or put its GPU "
                "first in CUDA_VISIBLE_DEVICES",
                input, gpu);
  }
  // The capsule stays unused, so it releases the tensor itself.
  const py::object capsule = value.attr("__dlpack__")(py::arg("stream") = kDefaultStream);
  const void* pointer = PyCapsule_GetPointer(capsule.ptr(), kUnusedCapsule);
  if (pointer == nullptr) throw py::error_already_set();
  const DLTensor& tensor = static_cast<const DLManagedTensor*>(pointer)->dl_tensor;
  BorrowedTensor borrowed = {capsule,
                             TypeOf(tensor.dtype),
                             {tensor.shape, tensor.shape + tensor.ndim},
                             static_cast<const std::byte*>(tensor.data) + tensor.byte_offset};
  if (tensor.strides != nullptr &&
      !Operand{borrowed.dtype, borrowed.dims, {tensor.strides, borrowed.dims.size()}}.IsDense()) {
    throw Error(Code::kInvalidInput,
                "input '{}' is on the GPU but is not contiguous; feed a contiguous copy of it",
                input);
  }
  if (borrowed.dtype == DataType::kUndefined) {
    throw Error(Code::kInvalidInput, "input '{}' has a type that no model takes; convert it",
                input);
  }
  return borrowed;
}

struct DeviceArray::Shared {
  Shared(Tensor own, Device& home) : tensor(std::move(own)), device(home) {}
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() {
    if (lent_to_other_stream) device.Wait();
  }

  Tensor tensor;
  Device& device;
  // Work on such a stream may still read the memory when a later run is given it.
  bool lent_to_other_stream = false;
};

DeviceArray::DeviceArray(Tensor tensor, py::dtype dtype, const std::string& device)
    : shared_(std::make_shared<Shared>(std::move(tensor), OpenDevice(device))),
      dtype_(std::move(dtype)) {}

py::tuple DeviceArray::shape() const {
  py::list sizes;
  for (const int64_t size : shared_->tensor.dims) sizes.append(size);
  return {std::move(sizes)};
}

py::array DeviceArray::ToNumpy() const {
  const Tensor& tensor = shared_->tensor;
  py::array copy(dtype_, tensor.dims);
  if (tensor.byte_size > 0) {
    shared_->device.Copy(copy.mutable_data(), tensor.data.get(), tensor.byte_size);
  }
  return copy;
}

py::tuple DeviceArray::DlpackDevice() const { return DeviceNumbers(shared_->device); }

py::capsule DeviceArray::Dlpack(const py::object& stream, const py::kwargs& options) const {
  const py::object wanted = options.attr("get")("dl_device");
  const py::object copy = options.attr("get")("copy");
  const bool moves = !wanted.is_none() && !wanted.equal(DlpackDevice());
  if (moves && !wanted.equal(DeviceNumbers(CpuDevice()))) {
    throw py::buffer_error("a DeviceArray can go only to its own device or to the host");
  }
  if (moves && !copy.is_none() && !py::bool_(copy)) {
    throw py::buffer_error("a DeviceArray must be copied to reach the host; drop copy=False");
  }
  const bool other_stream = !stream.is_none() && stream.cast<intptr_t>() != kDefaultStream;
  std::shared_ptr<Shared> lent = shared_;
  if (moves || py::bool_(copy)) {
    Device& target = moves ? CpuDevice() : shared_->device;
    lent = std::make_shared<Shared>(CopyOf(shared_->tensor, shared_->device, target), target);
    // A copy within the GPU is only queued, on the default stream.
    if (other_stream) target.Wait();
  }
  if (other_stream) lent->lent_to_other_stream = true;
  struct Loan {
    DLManagedTensor managed;
    std::shared_ptr<Shared> shared;
  };
  Tensor& tensor = lent->tensor;
  const DLManagedTensor managed = {
      .dl_tensor = {.data = tensor.data.get(),
                    .device = {lent->device.has_host_memory() ? kDLCPU : kDLCUDA, 0},
                    .ndim = static_cast<int>(tensor.dims.size()),
                    .dtype = DlpackType(tensor.dtype),
                    .shape = tensor.dims.data()},
      .deleter = [](DLManagedTensor* self) { delete static_cast<Loan*>(self->manager_ctx); }};
  auto* loan = new Loan{managed, std::move(lent)};
  loan->managed.manager_ctx = loan;
  // A consumer renames the capsule, and calls the deleter itself.
  return py::capsule(&loan->managed, kUnusedCapsule, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kUnusedCapsule) == 0) return;
    auto* unused = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kUnusedCapsule));
    unused->deleter(unused);
  });
}

}  // namespace rt2
