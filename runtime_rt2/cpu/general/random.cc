#include <random>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/general/kernels.h"

namespace rt2 {
namespace {

class RandomBitsKernel final : public Kernel {
  using Step = contract::RandomBits;

 public:
  size_t Prepare(const StepShapes& /*shapes*/) override { return 0; }

  void Run(const StepData& data) override {
    *data.output<uint64_t>(Step::kY) = std::uniform_int_distribution<uint64_t>()(device_);
  }

  std::string_view name() const override { return "RandomBits"; }

 private:
  std::random_device device_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::RandomBits&) {
  return std::make_unique<RandomBitsKernel>();
}

}  // namespace rt2
