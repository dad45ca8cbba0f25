#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <type_traits>

#include "runtime_rt2/api/model_options.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/gemm/micro_kernel.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/custom/custom_steps.h"
#include "runtime_rt2/device/device.h"
#include "runtime_rt2/npu/part_steps.h"

namespace rt2 {
namespace {

// Null if the step is of another kind.
template <class Table>
const Table* TableOf(const fb::Step& step) {
  if constexpr (contract::kIsDense<Table>) {
    return step.op_as_Dense() != nullptr ? step.op_as_Dense()->op_as<Table>() : nullptr;
  } else {
    return step.op_as<Table>();
  }
}

class CpuStream final : public Stream {
 public:
  CpuStream(const CustomSteps& custom_steps, const PartSteps& part_steps)
      : custom_steps_(custom_steps), part_steps_(part_steps) {}

  std::byte* Allocate(size_t bytes) override { return AllocateWorkMemory(bytes); }
  void Free(std::byte* memory) noexcept override { std::free(memory); }
  void Copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }

  std::unique_ptr<Kernel> MakeKernel(const fb::Step& step) override {
    return MakeAny(step, contract::AllSteps());
  }
  bool KeepsRoundedRows() const override {
    return SelectMicroKernel(DataType::kFloat, Encoding::kInt16Panels).rounds();
  }

 private:
  // The step has passed its contract, so it is one of these.
  template <class... Steps>
  std::unique_ptr<Kernel> MakeAny(const fb::Step& step, contract::List<Steps...> /*steps*/) const {
    std::unique_ptr<Kernel> kernel;
    static_cast<void>(((kernel = MakeIfAny(TableOf<typename Steps::Table>(step))) || ...));
    return kernel;
  }

  template <class Table>
  std::unique_ptr<Kernel> MakeIfAny(const Table* op) const {
    if (op == nullptr) return nullptr;
    if constexpr (std::is_same_v<Table, fb::Custom>) {
      return custom_steps_.MakeKernel(*op);
    } else if constexpr (std::is_same_v<Table, fb::Part>) {
      return part_steps_.MakeKernel(*op);
    } else {
      return rt2::MakeKernel(*op);
    }
  }

  const CustomSteps& custom_steps_;
  const PartSteps& part_steps_;
};

class CpuModel final : public DeviceModel {
 public:
  CpuModel(const fb::Plan& plan, std::span<const std::byte> weights, const ModelOptions& options)
      : part_steps_(plan, weights, options.device), custom_steps_(plan, weights, options) {}

  std::unique_ptr<Stream> OpenStream() override {
    return std::make_unique<CpuStream>(custom_steps_, part_steps_);
  }

 private:
  PartSteps part_steps_;
  CustomSteps custom_steps_;
};

class Cpu final : public Device {
 public:
  std::string hardware_name() const override { return "CPU"; }
  bool has_host_memory() const override { return true; }

  std::shared_ptr<std::byte> Allocate(size_t bytes) override { return SharedHostMemory(bytes); }
  void Copy(void* to, const void* from, size_t bytes) override { std::memmove(to, from, bytes); }
  void Fill(void* to, int byte, size_t bytes) override { std::memset(to, byte, bytes); }

  std::unique_ptr<DeviceModel> Load(const fb::Plan& plan, std::span<const std::byte> weights,
                                    const ModelOptions& options) override {
    return std::make_unique<CpuModel>(plan, weights, options);
  }
};

}  // namespace

Device& CpuDevice() {
  // Never destroyed, as other threads may still run models while the process exits.
  static Device& cpu = *new Cpu();
  return cpu;
}

}  // namespace rt2
