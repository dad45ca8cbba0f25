// The driver for Qualcomm's Hexagon NPU. ONNX Runtime reads and writes the caller's tensors in
// place.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime_rt2/drivers/qnn/context_model.h"
#include "runtime_rt2/drivers/qnn/provider.h"
#include "runtime_rt2/drivers/support.h"

namespace rt2::drivers {
namespace {

// Never destroyed: Qualcomm's libraries may have ended before this one does.
QnnProvider* provider = nullptr;

struct ElementType {
  ONNXTensorElementDataType onnx;
  OmkitDataType ours;
  size_t bytes;
};

constexpr ElementType kElementTypes[] = {
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, OMKIT_FLOAT32, 4},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, OMKIT_FLOAT16, 2},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, OMKIT_BFLOAT16, 2},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, OMKIT_FLOAT64, 8},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, OMKIT_INT8, 1},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16, OMKIT_INT16, 2},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, OMKIT_INT32, 4},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, OMKIT_INT64, 8},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, OMKIT_UINT8, 1},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, OMKIT_UINT16, 2},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32, OMKIT_UINT32, 4},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64, OMKIT_UINT64, 8},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, OMKIT_BOOL, 1},
};

// A session's inputs, or its outputs.
class Ports {
 public:
  OmkitTensor Add(Ort::AllocatedStringPtr name, const Ort::TypeInfo& info) {
    if (info.GetONNXType() != ONNX_TYPE_TENSOR) Reject(name.get());
    const Ort::ConstTensorTypeAndShapeInfo tensor = info.GetTensorTypeAndShapeInfo();
    const auto* type =
        std::ranges::find(kElementTypes, tensor.GetElementType(), &ElementType::onnx);
    if (type == std::end(kElementTypes)) Reject(name.get());
    const OmkitTensor described = TensorOf(type->ours, tensor.GetShape());
    names_.push_back(name.get());
    ports_.push_back(
        {std::move(name), type->onnx, tensor.GetShape(), tensor.GetElementCount() * type->bytes});
    values_.emplace_back(nullptr);
    return described;
  }

  size_t size() const { return ports_.size(); }
  const char* const* names() const { return names_.data(); }

  // Most runs bring the addresses of the last, and so reuse its values.
  Ort::Value* Bind(const Ort::MemoryInfo& memory, const void* const* addresses) {
    for (size_t i = 0; i < size(); ++i) {
      Port& port = ports_[i];
      if (port.address == addresses[i] && values_[i] != nullptr) continue;
      values_[i] = Ort::Value::CreateTensor(memory, const_cast<void*>(addresses[i]), port.bytes,
                                            port.dims.data(), port.dims.size(), port.type);
      port.address = addresses[i];
    }
    return values_.data();
  }

 private:
  struct Port {
    Ort::AllocatedStringPtr name;
    ONNXTensorElementDataType type;
    std::vector<int64_t> dims;
    size_t bytes;
    const void* address = nullptr;
  };

  [[noreturn]] static void Reject(const std::string& name) {
    throw std::runtime_error("'" + name + "' is of a type that no tensor of an OM has");
  }

  std::vector<Port> ports_;
  std::vector<const char*> names_;
  std::vector<Ort::Value> values_;
};

// The NPU has no wider integers, and the provider would drop the upper halves without a word.
// It also gives the least int32 back without its sign.
void RequireInt32Values(const OmkitTensor& tensor, const void* data) {
  if (tensor.dtype != OMKIT_INT64) return;
  const size_t count =
      std::accumulate(tensor.dims, tensor.dims + tensor.rank, size_t{1}, std::multiplies());
  for (const int64_t value : std::span(static_cast<const int64_t*>(data), count)) {
    if (value > INT32_MIN && value <= INT32_MAX) continue;
    throw std::runtime_error("an input holds " + std::to_string(value) +
                             ", and this NPU computes int64 in 32 bits; keep the nodes that read "
                             "it on the CPU, with --keep_dtype or --target_option=cpu_ops");
  }
}

class QnnPart final : public Part {
 public:
  explicit QnnPart(const OmkitPart& part) {
    const std::string_view model(static_cast<const char*>(part.code), part.code_size);
    RequireEmbeddedContextsOnly(model);
    try {
      session_ = provider->OpenSession(model, part.chip);
    } catch (const Ort::Exception& error) {
      ThrowExplained(error);
    }
    const Ort::AllocatorWithDefaultOptions allocator;
    for (size_t i = 0; i < session_.GetInputCount(); ++i) {
      inputs_.push_back(
          feeds_.Add(session_.GetInputNameAllocated(i, allocator), session_.GetInputTypeInfo(i)));
    }
    for (size_t i = 0; i < session_.GetOutputCount(); ++i) {
      outputs_.push_back(results_.Add(session_.GetOutputNameAllocated(i, allocator),
                                      session_.GetOutputTypeInfo(i)));
    }
  }

  void Run(const void* const* inputs, void* const* outputs) override {
    for (size_t i = 0; i < inputs_.size(); ++i) RequireInt32Values(inputs_[i], inputs[i]);
    try {
      session_.Run(options_, feeds_.names(), feeds_.Bind(memory_, inputs), feeds_.size(),
                   results_.names(), results_.Bind(memory_, outputs), results_.size());
    } catch (const Ort::Exception& error) {
      ThrowExplained(error);
    }
  }

 private:
  Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  Ort::RunOptions options_;
  Ort::Session session_{nullptr};
  Ports feeds_;
  Ports results_;
};

const char* Open(const char** hardware) {
  return Guarded([&] {
    provider = new QnnProvider();
    *hardware = provider->hardware();
  });
}

}  // namespace
}  // namespace rt2::drivers

const OmkitDriver omkit_driver = {.version = OMKIT_DRIVER_VERSION,
                                  .open = rt2::drivers::Open,
                                  .load = rt2::drivers::Part::Load<rt2::drivers::QnnPart>,
                                  .run = rt2::drivers::Part::RunLoaded,
                                  .unload = rt2::drivers::Part::Unload};
