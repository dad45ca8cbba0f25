#include "runtime_rt2/cuda/libraries/dnn.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "runtime_rt2/base/error.h"

namespace rt2::cuda {
namespace {

using Raw = cudnnBackendDescriptor_t;

constexpr size_t kMostPlans = 4096;
constexpr int64_t kMostWorkspace = 256 << 20;

enum Tensor : int64_t { kImage = 1, kFilter, kResult, kBias, kAddend, kFirstVirtual };

void Check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    cuda::Check(cudaErrorMemoryAllocation);
  }
  if (status != CUDNN_STATUS_SUCCESS) {
    throw Error(Code::kInternal, "cuDNN failed: {}", cudnnGetErrorString(status));
  }
}

class Builder {
 public:
  explicit Builder(cudnnBackendDescriptorType_t type) {
    Raw raw = nullptr;
    Check(cudnnBackendCreateDescriptor(type, &raw));
    descriptor_.reset(raw);
  }

  template <class T>
  Builder& SetAll(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  const std::vector<T>& values) {
    Check(cudnnBackendSetAttribute(descriptor_.get(), name, type, std::ssize(values),
                                   static_cast<const void*>(values.data())));
    return *this;
  }
  template <class T>
  Builder& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    return SetAll(name, type, std::vector<T>{value});
  }
  Builder& Set(cudnnBackendAttributeName_t name, const Sizes& values) {
    return SetAll(name, CUDNN_TYPE_INT64, values);
  }
  Builder& Link(cudnnBackendAttributeName_t name, Raw other) {
    return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other);
  }

  // For a descriptor that cuDNN fills in.
  Dnn::Descriptor Blank() { return std::move(descriptor_); }
  Dnn::Descriptor Finish() {
    Check(cudnnBackendFinalize(descriptor_.get()));
    return Blank();
  }
  Dnn::Descriptor FinishIfSupported() {
    return cudnnBackendFinalize(descriptor_.get()) == CUDNN_STATUS_SUCCESS ? Blank() : nullptr;
  }

 private:
  Dnn::Descriptor descriptor_;
};

// Fills the first of `values`, and drops the rest.
template <class T>
std::vector<T> Get(Raw descriptor, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, std::vector<T> values) {
  int64_t count = 0;
  Check(cudnnBackendGetAttribute(descriptor, name, type, std::ssize(values), &count,
                                 static_cast<void*>(values.data())));
  values.resize(std::min(count, std::ssize(values)));
  return values;
}

cudnnDataType_t LibraryType(DataType dtype) {
  if (dtype == DataType::kFloat16) return CUDNN_DATA_HALF;
  return dtype == DataType::kBfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

// The graph of a convolution and its epilogue, whose parts the plan keeps.
class Graph {
 public:
  Graph(Dnn::Plan& plan, DataType dtype) : plan_(plan), dtype_(LibraryType(dtype)) {}

  Raw Build(cudnnHandle_t handle, const Window& window, const BoundView& filter,
            const Fused& fused) {
    const WindowAxis& height = window.height();
    const WindowAxis& width = window.width();
    const int64_t outputs = filter.dims[0] * filter.dims[1];
    result_dims_ = {window.images, outputs, height.outputs, width.outputs};
    remaining_ = (fused.addend ? 1 : 0) + (fused.bias ? 1 : 0) + (fused.relu ? 1 : 0);
    AddConvolution(
        window, Image(kImage, {window.images, window.channels, height.inputs, width.inputs}),
        Image(kFilter, {outputs, window.channels / filter.dims[0], height.kernel, width.kernel}));
    if (fused.addend) AddPointwise(CUDNN_POINTWISE_ADD, Image(kAddend, result_dims_));
    if (fused.bias) AddPointwise(CUDNN_POINTWISE_ADD, Image(kBias, {1, outputs, 1, 1}));
    if (fused.relu) AddPointwise(CUDNN_POINTWISE_RELU_FWD, nullptr);
    return Keep(
        Builder(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
            .SetAll(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations_)
            .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
            .FinishIfSupported());
  }

 private:
  Raw Keep(Dnn::Descriptor descriptor) {
    return plan_.parts.emplace_back(std::move(descriptor)).get();
  }

  // The dims are [n, c, h, w], and the channels lie last.
  Raw Image(int64_t id, const Sizes& dims) {
    const bool is_virtual = id >= kFirstVirtual;
    return Keep(
        Builder(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
            .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
            .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
                 is_virtual ? CUDNN_DATA_FLOAT : dtype_)
            .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, static_cast<uint8_t>(is_virtual))
            .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kVectorBytes})
            .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, dims)
            .Set(CUDNN_ATTR_TENSOR_STRIDES,
                 {dims[1] * dims[2] * dims[3], 1, dims[1] * dims[3], dims[1]})
            .Finish());
  }

  Raw NextResult() {
    last_ = Image(remaining_ == 0 ? kResult : kFirstVirtual + remaining_, result_dims_);
    --remaining_;
    return last_;
  }

  void AddConvolution(const Window& window, Raw x, Raw filter) {
    const auto both = [&](int64_t WindowAxis::* field) {
      return Sizes{window.height().*field, window.width().*field};
    };
    Raw settings =
        Keep(Builder(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                 .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                 .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                      CUDNN_CROSS_CORRELATION)
                 .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
                 .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, both(&WindowAxis::pad))
                 .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, both(&WindowAxis::pad))
                 .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, both(&WindowAxis::dilation))
                 .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, both(&WindowAxis::stride))
                 .Finish());
    operations_.push_back(
        Keep(Builder(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
                 .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, settings)
                 .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x)
                 .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, filter)
                 .Link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, NextResult())
                 .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
                 .Set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
                 .Finish()));
  }

  void AddPointwise(cudnnPointwiseMode_t mode, Raw other) {
    Builder settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    settings.Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
    if (mode == CUDNN_POINTWISE_RELU_FWD) {
      settings.Set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION,
                   CUDNN_PROPAGATE_NAN);
    }
    Builder operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, Keep(settings.Finish()))
        .Link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, last_);
    if (other != nullptr) operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, other);
    operation.Link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, NextResult());
    operations_.push_back(Keep(operation.Finish()));
  }

  Dnn::Plan& plan_;
  cudnnDataType_t dtype_;
  Sizes result_dims_;
  int remaining_ = 0;  // Operations after the next.
  Raw last_ = nullptr;
  std::vector<Raw> operations_;
};

bool IsAcceptable(Raw configuration, DataType dtype) {
  const Dnn::Descriptor engine = Builder(CUDNN_BACKEND_ENGINE_DESCRIPTOR).Blank();
  Get<Raw>(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
           {engine.get()});
  const auto behaviour =
      Get(engine.get(), CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
          std::vector<cudnnBackendBehaviorNote_t>(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT));
  const auto numerics =
      Get(engine.get(), CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
          std::vector<cudnnBackendNumericalNote_t>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
  // On float32, tensor cores mean TF32. Transforms would spread a NaN beyond its windows.
  const auto is_harmful = [&](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return dtype == DataType::kFloat;
    return note != CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
  };
  return std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0 &&
         std::ranges::none_of(numerics, is_harmful);
}

// Takes the first engine that cuDNN's heuristics rank and that will do. Nothing is timed, so every
// process makes the same choice.
void ChooseEngine(cudnnHandle_t handle, Raw graph, DataType dtype, Dnn::Plan& plan) {
  const Dnn::Descriptor heuristics =
      Builder(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
          .Link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
          .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
          .FinishIfSupported();
  if (!heuristics) return;
  int64_t count = 0;
  Check(cudnnBackendGetAttribute(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                 CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr));
  std::vector<Raw> blanks;
  for (int64_t i = 0; i < count; ++i) {
    blanks.push_back(
        plan.parts.emplace_back(Builder(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).Blank()).get());
  }
  if (blanks.empty()) return;
  for (Raw configuration : Get(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                               CUDNN_TYPE_BACKEND_DESCRIPTOR, blanks)) {
    if (!IsAcceptable(configuration, dtype)) continue;
    Dnn::Descriptor execution =
        Builder(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
            .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
            .Link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
            .FinishIfSupported();
    if (!execution) continue;
    plan.workspace = Get(execution.get(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                         CUDNN_TYPE_INT64, Sizes(1))[0];
    if (plan.workspace > kMostWorkspace) continue;
    plan.execution = std::move(execution);
    return;
  }
}

Sizes KeyOf(const Window& window, const BoundView& filter, const Fused& fused) {
  Sizes key = {static_cast<int64_t>(filter.dtype),
               filter.dims[0],
               filter.dims[1],
               window.images,
               window.channels,
               fused.bias ? 1 : 0,
               fused.addend ? 1 : 0,
               fused.relu ? 1 : 0};
  for (const WindowAxis& axis : window.axes) {
    key.insert(key.end(), {axis.kernel, axis.stride, axis.dilation, axis.pad, axis.inputs});
  }
  return key;
}

}  // namespace

Dnn::Dnn() {
  cudnnHandle_t handle = nullptr;
  Check(cudnnCreate(&handle));
  handle_.reset(handle);
}

bool Dnn::Takes(const Window& window, const BoundView& filter) {
  const auto is_padded_evenly = [](const WindowAxis& axis) {
    const int64_t slack = axis.inputs + 2 * axis.pad - (axis.kernel - 1) * axis.dilation - 1;
    return slack >= 0 && slack / axis.stride + 1 == axis.outputs;
  };
  const int64_t vector = kVectorBytes / filter.element_size();
  return window.flat() && is_padded_evenly(window.height()) && is_padded_evenly(window.width()) &&
         window.channels / filter.dims[0] % vector == 0 && filter.dims[1] % vector == 0;
}

bool Dnn::Convolve(Workspace& workspace, const Window& window, const BoundView& x,
                   const BoundView& filter, const BoundView& y, const Fused& fused) {
  if (plans_.size() >= kMostPlans) plans_.clear();
  const auto [entry, is_new] = plans_.try_emplace(KeyOf(window, filter, fused));
  Plan& plan = entry->second;
  if (is_new) {
    Raw graph = Graph(plan, filter.dtype).Build(handle_.get(), window, filter, fused);
    if (graph != nullptr) ChooseEngine(handle_.get(), graph, filter.dtype, plan);
  }
  if (!plan.execution) return false;

  Sizes ids;
  std::vector<void*> addresses;
  for (const auto& [id, array] : {std::pair{kImage, &x},
                                  {kFilter, &filter},
                                  {kResult, &y},
                                  {kBias, &fused.bias},
                                  {kAddend, &fused.addend}}) {
    if (!*array) continue;
    ids.push_back(id);
    addresses.push_back(array->data);
  }
  const Descriptor operands =
      Builder(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
          .SetAll(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
          .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
               workspace.ScratchBytes(plan.workspace))
          .Finish();
  Check(cudnnSetStream(handle_.get(), workspace.stream()));
  Check(cudnnBackendExecute(handle_.get(), plan.execution.get(), operands.get()));
  return true;
}

}  // namespace rt2::cuda
