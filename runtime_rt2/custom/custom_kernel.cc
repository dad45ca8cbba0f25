// Calls one function of a custom op, and trusts nothing that it reports.
#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/custom/custom_steps.h"
#include "runtime_rt2/custom/op_library.h"
#include "runtime_rt2/format/limits.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2 {
namespace {

std::span<const int64_t> DimsOf(const OmkitTensor& tensor) {
  return std::span(tensor.dims).first(std::clamp<int32_t>(tensor.rank, 0, OMKIT_MAX_RANK));
}

std::string TypeText(const OmkitTensor& tensor) {
  return Text("{}[{}]", Name(static_cast<DataType>(tensor.dtype)), Join(DimsOf(tensor)));
}

OmkitTensor Describe(const Operand& operand) {
  return ToOmkitTensor(operand.dtype, operand.present() ? operand.dims : operand.dims.first(0),
                       nullptr);
}

class CustomKernel final : public Kernel {
 public:
  CustomKernel(const fb::Custom& step, const OmkitOp& op)
      : step_(step),
        results_(OrEmpty(step.results())),
        op_(op),
        runs_(step.function() == fb::CustomFunction::Run),
        function_(runs_ ? op.run : op.infer) {
    Require(function_ != nullptr, "a function that the custom op has");
  }

  size_t Prepare(const StepShapes& shapes) override {
    const size_t library = contract::Custom::LibraryCount(step_);
    inputs_.clear();
    for (const Operand& input : shapes.inputs.first(shapes.inputs.size() - library)) {
      inputs_.push_back(Describe(input));
    }
    input_count_ = inputs_.size() - step_.attribute_count();
    rooms_.clear();
    copied_bytes_.clear();
    for (const fb::CustomResult* result : results_) AddRoom(*result, shapes);
    outputs_ = rooms_;
    return 0;
  }

  void Run(const StepData& data) override {
    Bind(data);
    OmkitCall call = {.op = &op_,
                      .inputs = inputs_.data(),
                      .attrs = inputs_.data() + input_count_,
                      .outputs = outputs_.data(),
                      .input_count = static_cast<int32_t>(input_count_),
                      .attr_count = static_cast<int32_t>(step_.attribute_count()),
                      .output_count = static_cast<int32_t>(outputs_.size())};
    if (const std::string refusal = CallOp(function_, call); !refusal.empty()) {
      throw Error(Code::kInvalidInput, "{}: {}", name(), refusal);
    }
    for (size_t i = 0; i < outputs_.size(); ++i) CheckResult(i);
    if (!step_.reports_sizes()) return;
    auto* sizes = data.output<int64_t>(runs_ ? outputs_.size() : 0);
    for (const OmkitTensor& output : outputs_) sizes = std::ranges::copy(DimsOf(output), sizes).out;
  }

  std::string_view name() const override { return step_.op_type()->string_view(); }

 private:
  void AddRoom(const fb::CustomResult& result, const StepShapes& shapes) {
    const auto dtype = static_cast<DataType>(result.dtype());
    copied_bytes_.push_back(0);
    if (!runs_) {
      rooms_.push_back(ToOmkitTensor(dtype, std::vector<int64_t>(result.rank(), -1), nullptr));
      return;
    }
    const Operand& output = shapes.outputs[rooms_.size()];
    rooms_.push_back(Describe(output));
    if (result.alias() < 0) return;
    copied_bytes_.back() = output.ElementCount() * SizeOf(dtype);
  }

  void Bind(const StepData& data) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      inputs_[i].data = const_cast<std::byte*>(data.inputs[i]);
    }
    std::ranges::copy(rooms_, outputs_.begin());
    for (size_t i = 0; runs_ && i < outputs_.size(); ++i) {
      outputs_[i].data = data.outputs[i];
      if (copied_bytes_[i] == 0) continue;
      OmkitTensor& overwritten = inputs_[results_[i]->alias()];
      overwritten.data = std::memcpy(outputs_[i].data, overwritten.data, copied_bytes_[i]);
    }
  }

  void CheckResult(size_t index) const {
    const OmkitTensor& room = rooms_[index];
    const OmkitTensor& result = outputs_[index];
    const auto allowed = [&](int64_t size, int64_t most) {
      if (!step_.reports_sizes()) return size == most;
      return size >= 0 && size <= (runs_ ? most : kMaxElements);
    };
    if (result.dtype == room.dtype && result.rank == room.rank &&
        std::ranges::equal(DimsOf(result), DimsOf(room), allowed)) {
      return;
    }
    throw Error(Code::kInvalidInput, "{} made its output {} {}, but the model expects {}", name(),
                index, TypeText(result), TypeText(room));
  }

  const fb::Custom& step_;
  const flatbuffers::Vector<const fb::CustomResult*>& results_;
  const OmkitOp& op_;
  bool runs_;
  const char* (*function_)(OmkitCall*);

  std::vector<OmkitTensor> inputs_;  // The attributes follow the first `input_count_`.
  size_t input_count_ = 0;
  std::vector<OmkitTensor> rooms_;
  std::vector<size_t> copied_bytes_;
  std::vector<OmkitTensor> outputs_;
};

}  // namespace

std::unique_ptr<Kernel> MakeCustomKernel(const fb::Custom& step, const OmkitOp& op) {
  return std::make_unique<CustomKernel>(step, op);
}

}  // namespace rt2
