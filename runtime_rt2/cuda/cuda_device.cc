// The entry to librt2_cuda.
#include <algorithm>
#include <memory>
#include <mutex>
#include <string>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/cuda/base/calls.h"
#include "runtime_rt2/cuda/cuda_stream.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/device/library.h"

namespace rt2::cuda {
namespace {

class CudaModel final : public DeviceModel {
 public:
  CudaModel(const fb::Plan& plan, std::span<const std::byte> weights, const ModelOptions& options)
      : plan_(plan), on_host_(CpuDevice().Load(plan, weights, options)), weights_(plan, weights) {}

  std::unique_ptr<Stream> OpenStream() override {
    return MakeStream(plan_, weights_, on_host_->OpenStream());
  }

 private:
  const fb::Plan& plan_;
  std::unique_ptr<DeviceModel> on_host_;
  Weights weights_;
};

// All its calls use the default stream, so they keep their order with every run.
class CudaDevice final : public Device {
 public:
  CudaDevice() {
    const OnFirstGpu gpu;
    cudaDeviceProp properties{};
    Check(cudaGetDeviceProperties(&properties, 0));
    name_ = properties.name;
    if (properties.major < 8) {
      throw Error(Code::kUnsupported,
                  "the {} has compute capability {}.{}; use a GPU with 8.0 or more, or the device "
                  "'cpu'",
                  name_, properties.major, properties.minor);
    }
    const cudaMemPoolProps pool = {.allocType = cudaMemAllocationTypePinned,
                                   .location = {cudaMemLocationTypeDevice, 0}};
    Check(cudaMemPoolCreate(&pool_, &pool));
    // Getting memory from the driver takes longer than a small model runs.
    uint64_t spare_bytes = uint64_t{256} << 20U;
    Check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &spare_bytes));
  }

  std::string hardware_name() const override { return name_; }
  bool has_host_memory() const override { return false; }

  DeviceMemory Memory() const override {
    const OnFirstGpu gpu;
    DeviceMemory memory;
    Check(cudaMemGetInfo(&memory.free, &memory.total));
    return memory;
  }

  std::shared_ptr<std::byte> Allocate(size_t bytes) override {
    const OnFirstGpu gpu;
    void* memory = nullptr;
    Check(cudaMallocFromPoolAsync(&memory, std::max<size_t>(bytes, 1), pool_, cudaStreamLegacy));
    return {static_cast<std::byte*>(memory),
            [](std::byte* unused) { Quietly([&] { cudaFreeAsync(unused, cudaStreamLegacy); }); }};
  }

  void Copy(void* to, const void* from, size_t bytes) override {
    const OnFirstGpu gpu;
    Check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  }

  void Fill(void* to, int byte, size_t bytes) override {
    const OnFirstGpu gpu;
    cudaPointerAttributes where{};
    Check(cudaPointerGetAttributes(&where, to));
    if (where.type == cudaMemoryTypeUnregistered) return CpuDevice().Fill(to, byte, bytes);
    Check(cudaMemset(to, byte, bytes));
  }

  void Wait() noexcept override {
    Quietly([] {
      const std::scoped_lock lock(RecordingMutex());
      Check(cudaDeviceSynchronize());
    });
  }

  std::unique_ptr<DeviceModel> Load(const fb::Plan& plan, std::span<const std::byte> weights,
                                    const ModelOptions& options) override {
    const OnFirstGpu gpu;
    return std::make_unique<CudaModel>(plan, weights, options);
  }

 private:
  // For clean-ups, which may also come in a forked child or while the process exits.
  template <class Call>
  static void Quietly(const Call& call) noexcept {
    try {
      const OnFirstGpu gpu;
      call();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): CUDA is gone, and the memory with it.
    }
  }

  std::string name_;
  cudaMemPool_t pool_ = nullptr;
};

Device& Open() {
  static Device& device = *new CudaDevice();
  return device;
}

}  // namespace
}  // namespace rt2::cuda

const rt2::DeviceLibrary rt2_device_library = {rt2::kDeviceInterface, rt2::cuda::Open};
