#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/cpu/elementwise/scalar_program.h"
#include "runtime_rt2/cpu/general/kernels.h"
#include "runtime_rt2/cpu/general/loop_nest.h"

namespace rt2 {
namespace {

std::vector<DataType> TypesOf(std::span<const Operand> operands) {
  std::vector<DataType> types;
  for (const Operand& operand : operands) types.push_back(operand.dtype);
  return types;
}

class ElementwiseKernel final : public Kernel {
 public:
  explicit ElementwiseKernel(const fb::Elementwise& op) : op_(op) {}

  size_t Prepare(const StepShapes& shapes) override {
    inputs_ = shapes.inputs.size();
    outputs_ = shapes.outputs.size();
    // The loops follow the first output.
    operands_.assign(shapes.outputs.begin(), shapes.outputs.end());
    operands_.insert(operands_.end(), shapes.inputs.begin(), shapes.inputs.end());
    if (!program_) program_.emplace(op_, TypesOf(shapes.inputs), TypesOf(shapes.outputs));
    program_->SetArguments(shapes.arguments);
    // Each patch fetches the broadcast operands anew, so there are no more than the threads need.
    constexpr int64_t kEnoughPatches = 128;
    const int64_t enough = kEnoughPatches * kParallelGrain / (shapes.outputs[0].ElementCount() + 1);
    nest_.Reset(operands_, LoopNest::Order::kFastest, std::min(program_->cost(), enough + 1));
    return program_->scratch_bytes();
  }

  void Run(const StepData& data) override {
    nest_.ForEachPatch(data.pool, [&](const LoopNest::Patch& patch, int worker) {
      std::array<Tile, contract::Elementwise::kMaxOperands> tiles;
      for (size_t i = 0; i < inputs_; ++i) tiles[i] = nest_.At(outputs_ + i, data.inputs[i], patch);
      for (size_t i = 0; i < outputs_; ++i)
        tiles[inputs_ + i] = nest_.At(i, data.outputs[i], patch);
      program_->Run(tiles.data(), patch.rows, patch.columns, data.ScratchOf(worker));
    });
  }

  std::string_view name() const override { return "Elementwise"; }

 private:
  const fb::Elementwise& op_;
  size_t inputs_ = 0;
  size_t outputs_ = 0;
  std::optional<ScalarProgram> program_;
  LoopNest nest_;
  std::vector<Operand> operands_;
};

}  // namespace

template <>
std::unique_ptr<Kernel> MakeKernel(const fb::Elementwise& op) {
  return std::make_unique<ElementwiseKernel>(op);
}

}  // namespace rt2
