// The driver for Huawei's Ascend NPUs, over ACL. A part's code is an OM of Huawei's own format. The
// NPU reads only memory from aclrtMalloc, so each part keeps such a buffer for each tensor.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "runtime_rt2/drivers/ascend/ascendcl.h"
#include "runtime_rt2/drivers/support.h"

namespace rt2::drivers {
namespace {

// The first NPU that ASCEND_RT_VISIBLE_DEVICES leaves visible.
constexpr int32_t kDevice = 0;

// These last as long as the process. ACL is never finalised, as the program may be using it too.
const Ascendcl* acl = nullptr;
aclrtContext context = nullptr;
aclrtRunMode run_mode = ACL_HOST;

// The program may have a context of its own on this thread.
class KeptContext {
 public:
  KeptContext() {
    if (acl->aclrtGetCurrentContext(&kept_) != ACL_SUCCESS) kept_ = nullptr;
  }
  KeptContext(const KeptContext&) = delete;
  KeptContext& operator=(const KeptContext&) = delete;
  ~KeptContext() {
    if (kept_ != nullptr && kept_ != context) acl->aclrtSetCurrentContext(kept_);
  }

  static void UseOurs() {
    acl->Check(acl->aclrtSetCurrentContext(context), "aclrtSetCurrentContext");
  }

 private:
  aclrtContext kept_ = nullptr;
};

// Releases what a part took, the last first, also if it fails to load.
class Releases {
 public:
  Releases() = default;
  Releases(const Releases&) = delete;
  Releases& operator=(const Releases&) = delete;
  ~Releases() {
    const KeptContext kept;
    acl->aclrtSetCurrentContext(context);
    std::for_each(actions_.rbegin(), actions_.rend(), [](const auto& action) { action(); });
  }

  template <class Handle>
  Handle Own(Handle handle, auto release) {
    if constexpr (std::is_pointer_v<Handle>) {
      if (handle == nullptr) throw std::runtime_error("ACL is out of memory");
    }
    actions_.emplace_back([=] { release(handle); });
    return handle;
  }

 private:
  std::vector<std::function<void()>> actions_;
};

class AscendPart final : public Part {
 public:
  explicit AscendPart(const OmkitPart& part) {
    const KeptContext kept;
    KeptContext::UseOurs();
    acl->Check(acl->aclmdlLoadFromMem(part.code, part.code_size, &model_), "aclmdlLoadFromMem");
    releases_.Own(model_, acl->aclmdlUnload);
    aclmdlDesc* description = releases_.Own(acl->aclmdlCreateDesc(), acl->aclmdlDestroyDesc);
    acl->Check(acl->aclmdlGetDesc(description, model_), "aclmdlGetDesc");
    feeds_.dataset = releases_.Own(acl->aclmdlCreateDataset(), acl->aclmdlDestroyDataset);
    results_.dataset = releases_.Own(acl->aclmdlCreateDataset(), acl->aclmdlDestroyDataset);
    aclmdlIODims dims = {};
    for (size_t i = 0; i < acl->aclmdlGetNumInputs(description); ++i) {
      acl->Check(acl->aclmdlGetInputDims(description, i, &dims), "aclmdlGetInputDims");
      inputs_.push_back(AddBuffer(feeds_, acl->aclmdlGetInputDataType(description, i), dims,
                                  acl->aclmdlGetInputSizeByIndex(description, i)));
    }
    for (size_t i = 0; i < acl->aclmdlGetNumOutputs(description); ++i) {
      acl->Check(acl->aclmdlGetOutputDims(description, i, &dims), "aclmdlGetOutputDims");
      outputs_.push_back(AddBuffer(results_, acl->aclmdlGetOutputDataType(description, i), dims,
                                   acl->aclmdlGetOutputSizeByIndex(description, i)));
    }
  }

  void Run(const void* const* inputs, void* const* outputs) override {
    const KeptContext kept;
    KeptContext::UseOurs();
    for (const auto& [memory, bytes] : feeds_.buffers)
      Copy(memory, *inputs++, bytes, ACL_MEMCPY_HOST_TO_DEVICE);
    acl->Check(acl->aclmdlExecute(model_, feeds_.dataset, results_.dataset), "aclmdlExecute");
    for (const auto& [memory, bytes] : results_.buffers)
      Copy(*outputs++, memory, bytes, ACL_MEMCPY_DEVICE_TO_HOST);
  }

 private:
  struct Buffer {
    void* memory;
    size_t tensor_bytes;
  };
  struct Dataset {
    aclmdlDataset* dataset = nullptr;
    std::vector<Buffer> buffers;
  };

  // ACL numbers the element types as we do. `room` may include padding after the tensor.
  OmkitTensor AddBuffer(Dataset& set, aclDataType dtype, const aclmdlIODims& shape, size_t room) {
    const std::span dims(shape.dims, std::min<size_t>(shape.dimCount, ACL_MAX_DIM_CNT));
    const OmkitTensor tensor = TensorOf(dtype, dims);
    size_t bytes = acl->aclDataTypeSize(dtype);
    for (const int64_t size : dims) bytes *= size;
    if (bytes > room) throw std::runtime_error("a tensor is larger than its buffer");
    void* memory = nullptr;
    acl->Check(acl->aclrtMalloc(&memory, std::max<size_t>(room, 1), ACL_MEM_MALLOC_HUGE_FIRST),
               "aclrtMalloc");
    releases_.Own(memory, acl->aclrtFree);
    aclDataBuffer* buffer =
        releases_.Own(acl->aclCreateDataBuffer(memory, room), acl->aclDestroyDataBuffer);
    acl->Check(acl->aclmdlAddDatasetBuffer(set.dataset, buffer), "aclmdlAddDatasetBuffer");
    set.buffers.push_back({memory, bytes});
    return tensor;
  }

  static void Copy(void* to, const void* from, size_t bytes, aclrtMemcpyKind kind) {
    // On a board such as the Atlas 200, the program itself runs on the device.
    if (run_mode == ACL_DEVICE) kind = ACL_MEMCPY_DEVICE_TO_DEVICE;
    if (bytes > 0) acl->Check(acl->aclrtMemcpy(to, bytes, from, bytes, kind), "aclrtMemcpy");
  }

  Releases releases_;
  uint32_t model_ = 0;
  Dataset feeds_;
  Dataset results_;
};

void OpenDevice() {
  const aclError status = acl->aclInit(nullptr);
  if (status != ACL_ERROR_REPEAT_INITIALIZE) acl->Check(status, "aclInit");
  const KeptContext kept;
  acl->Check(acl->aclrtCreateContext(&context, kDevice), "aclrtCreateContext");
  acl->Check(acl->aclrtGetRunMode(&run_mode), "aclrtGetRunMode");
}

const char* Open(const char** hardware) {
  return Guarded([&] {
    if (acl == nullptr) acl = new Ascendcl();
    try {
      OpenDevice();
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(std::string(error.what()) +
                               "; check that 'npu-smi info' lists an NPU for this user");
    }
    *hardware =
        acl->is_ours() ? "the CPU, as a stand-in for an Ascend NPU" : acl->aclrtGetSocName();
  });
}

}  // namespace
}  // namespace rt2::drivers

const OmkitDriver omkit_driver = {.version = OMKIT_DRIVER_VERSION,
                                  .open = rt2::drivers::Open,
                                  .load = rt2::drivers::Part::Load<rt2::drivers::AscendPart>,
                                  .run = rt2::drivers::Part::RunLoaded,
                                  .unload = rt2::drivers::Part::Unload};
