// Hands a step's tensors to a driver: in place, unless they are not aligned as it asks.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <ranges>
#include <string>
#include <vector>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/contracts/steps.h"
#include "runtime_rt2/npu/part_steps.h"

namespace rt2 {
namespace {

using contract::Part;

std::span<const int64_t> DimsOf(const OmkitTensor& tensor) {
  return {tensor.dims, static_cast<size_t>(std::clamp<int32_t>(tensor.rank, 0, OMKIT_MAX_RANK))};
}

std::string TypeText(DataType dtype, std::span<const int64_t> dims) {
  return Text("{}[{}]", SizeOf(dtype) != 0 ? Name(dtype) : "unknown", Join(dims));
}

// Vendors' compilers add and drop axes of size 1, which move no element.
bool Matches(const OmkitTensor& tensor, const Operand& operand) {
  const auto longer_axes = std::views::filter([](int64_t size) { return size != 1; });
  return tensor.dtype == static_cast<int32_t>(operand.dtype) &&
         std::ranges::equal(DimsOf(tensor) | longer_axes, operand.dims | longer_axes);
}

class PartKernel final : public Kernel {
 public:
  PartKernel(const fb::Part& step, LoadedPart& part)
      : step_(step),
        part_(part),
        name_(Text("{}:{}", part.driver().name(), part_name())),
        alignment_(std::max<size_t>(part.driver().table().alignment, 1)) {}

  size_t Prepare(const StepShapes& shapes) override {
    const OmkitPart& loaded = part_.Load(part_name());
    const std::span<const Operand> inputs = shapes.inputs.subspan(Part::kX);
    RequireSame("input", loaded.inputs, loaded.input_count, inputs);
    RequireSame("output", loaded.outputs, loaded.output_count, shapes.outputs);
    size_t scratch_bytes = 0;
    input_rooms_ = SetAside(inputs, scratch_bytes);
    output_rooms_ = SetAside(shapes.outputs, scratch_bytes);
    inputs_.resize(inputs.size());
    outputs_.resize(shapes.outputs.size());
    return scratch_bytes > 0 ? scratch_bytes + alignment_ : 0;
  }

  void Run(const StepData& data) override {
    std::byte* scratch = data.scratch + (-AddressOf(data.scratch) & (alignment_ - 1));
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const std::byte* x = data.inputs[Part::kX.At(i)];
      const Room& room = input_rooms_[i];
      inputs_[i] = IsAligned(x) ? x : std::memcpy(scratch + room.offset, x, room.bytes);
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      std::byte* y = data.outputs[i];
      outputs_[i] = IsAligned(y) ? y : scratch + output_rooms_[i].offset;
    }
    part_.Run(part_name(), inputs_.data(), outputs_.data());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i] != data.outputs[i])
        std::memcpy(data.outputs[i], outputs_[i], output_rooms_[i].bytes);
    }
  }

  std::string_view name() const override { return name_; }
  double flops() const override { return step_.flops(); }

 private:
  // In the scratch memory, for a tensor that may turn out not to be aligned.
  struct Room {
    size_t offset;
    size_t bytes;
  };

  static uintptr_t AddressOf(const std::byte* data) { return reinterpret_cast<uintptr_t>(data); }
  bool IsAligned(const std::byte* data) const { return (AddressOf(data) & (alignment_ - 1)) == 0; }
  std::string_view part_name() const { return step_.name()->string_view(); }

  std::vector<Room> SetAside(std::span<const Operand> operands, size_t& end) const {
    std::vector<Room> rooms;
    for (const Operand& operand : operands) {
      const size_t element = SizeOf(operand.dtype);
      const size_t bytes = element < alignment_ ? operand.ElementCount() * element : 0;
      rooms.push_back({end, bytes});
      end += (bytes + alignment_ - 1) & -alignment_;
    }
    return rooms;
  }

  void RequireSame(std::string_view kind, const OmkitTensor* tensors, int32_t count,
                   std::span<const Operand> operands) const {
    if (tensors == nullptr) count = 0;
    if (std::ssize(operands) != count)
      RejectCode(
          Text("its number of {}s is {}, and the model's is {}", kind, count, operands.size()));
    for (size_t i = 0; i < operands.size(); ++i) {
      if (Matches(tensors[i], operands[i])) continue;
      RejectCode(Text("its {} {} is {}, and the model's is {}", kind, i,
                      TypeText(static_cast<DataType>(tensors[i].dtype), DimsOf(tensors[i])),
                      TypeText(operands[i].dtype, operands[i].dims)));
    }
  }

  [[noreturn]] void RejectCode(std::string_view difference) const {
    throw Error(Code::kCorruptModel,
                "the code of the part '{}' does not fit the model: {}; compile the model again, "
                "with a target that matches the driver '{}'",
                part_name(), difference, part_.driver().name());
  }

  const fb::Part& step_;
  LoadedPart& part_;
  std::string name_;
  size_t alignment_;
  std::vector<Room> input_rooms_;
  std::vector<Room> output_rooms_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

}  // namespace

std::unique_ptr<Kernel> MakePartKernel(const fb::Part& step, LoadedPart& part) {
  return std::make_unique<PartKernel>(step, part);
}

}  // namespace rt2
