#include <random>

#include "runtime_rt2/cpu/general/kernels.h"

namespace rt2 {
namespace {

class RandomBitsKernel final : public Kernel {
 public:
  size_t Prepare(const StepShapes& shapes) override {
    RequireOperands(shapes, 0, 1);
    Require(HasType(shapes.outputs[0], DataType::kUint64, 0), "a uint64 scalar from RandomBits");
    return 0;
  }

  void Run(const StepData& data) override {
    *data.output<uint64_t>(0) = std::uniform_int_distribution<uint64_t>()(device_);
  }

  std::string_view name() const override { return "RandomBits"; }

 private:
  std::random_device device_;
};

}  // namespace

std::unique_ptr<Kernel> MakeKernel(const fb::RandomBits&) {
  return std::make_unique<RandomBitsKernel>();
}

}  // namespace rt2
