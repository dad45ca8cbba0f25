// Steps that the GPU lacks.
#include <algorithm>
#include <memory>
#include <tuple>
#include <vector>

#include "runtime_rt2/base/host.h"
#include "runtime_rt2/cuda/steps/step.h"

namespace rt2::cuda {
namespace {

// The host's copy of a stretch of the GPU's memory. Operands that overlap share one, and outputs
// are fetched too, since a step may update them in place or leave gaps in them.
struct Mirror {
  std::byte* begin;
  std::byte* end;
  DataType stored;
  DataType seen;  // Float32 for a tensor that the GPU keeps in 16 bits.
  bool written;
  std::shared_ptr<std::byte> memory;

  int64_t count() const { return (end - begin) / static_cast<int64_t>(SizeOf(stored)); }
  int64_t bytes() const { return count() * static_cast<int64_t>(SizeOf(seen)); }
  Array OnGpu() const { return Array::Dense(begin, stored, {count()}); }
};

struct Staged {
  const Array* array;
  DataType seen;
  bool written;
  size_t mirror = 0;
};

std::vector<Mirror> AssignMirrors(std::vector<Staged>& operands) {
  std::vector<Staged*> order;
  for (Staged& operand : operands) {
    if (operand.array->data != nullptr && !operand.array->in_file) order.push_back(&operand);
  }
  std::ranges::sort(order, {}, [](const Staged* operand) {
    return std::tuple(operand->array->dtype, operand->seen, operand->array->extent().begin);
  });
  std::vector<Mirror> mirrors;
  for (Staged* operand : order) {
    const auto [begin, end] = operand->array->extent();
    const DataType stored = operand->array->dtype;
    if (mirrors.empty() || mirrors.back().stored != stored ||
        mirrors.back().seen != operand->seen || mirrors.back().end <= begin) {
      mirrors.push_back({begin, end, stored, operand->seen, false, nullptr});
    }
    mirrors.back().end = std::max(mirrors.back().end, end);
    mirrors.back().written |= operand->written;
    operand->mirror = mirrors.size() - 1;
  }
  return mirrors;
}

void Fetch(Context& context, Mirror& mirror) {
  mirror.memory = SharedHostMemory(mirror.bytes());
  context.BeginStep();
  const std::byte* source = mirror.stored == mirror.seen
                                ? mirror.begin
                                : context.Densely(mirror.OnGpu(), mirror.seen).data;
  Check(cudaMemcpyAsync(mirror.memory.get(), source, mirror.bytes(), cudaMemcpyDeviceToHost,
                        context.stream()));
}

void SendBack(Context& context, const Mirror& mirror) {
  context.BeginStep();
  const Array target = mirror.stored == mirror.seen
                           ? mirror.OnGpu()
                           : context.Scratch(mirror.seen, {mirror.count()});
  Check(cudaMemcpyAsync(target.data, mirror.memory.get(), mirror.bytes(), cudaMemcpyHostToDevice,
                        context.stream()));
  if (mirror.stored != mirror.seen) context.Copy(target, mirror.OnGpu());
}

}  // namespace

void RunOnHost(const Call& call, Kernel& kernel, const StepData& data, size_t scratch_bytes) {
  std::vector<Staged> operands;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    operands.push_back({&call.inputs[i], call.shapes.inputs[i].dtype, false});
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    operands.push_back({&call.outputs[i], call.shapes.outputs[i].dtype, true});
  }
  std::vector<Mirror> mirrors = AssignMirrors(operands);
  for (Mirror& mirror : mirrors) Fetch(call.context, mirror);
  Check(cudaStreamSynchronize(call.context.stream()));

  std::vector<std::byte*> addresses;
  for (const Staged& operand : operands) {
    const Array& array = *operand.array;
    addresses.push_back(array.data);
    if (array.data == nullptr || array.in_file) continue;
    const Mirror& mirror = mirrors[operand.mirror];
    const int64_t index = (array.data - mirror.begin) / array.element_size();
    addresses.back() = mirror.memory.get() + index * static_cast<int64_t>(SizeOf(mirror.seen));
  }
  const std::shared_ptr<std::byte> scratch = SharedHostMemory(scratch_bytes);
  kernel.Run({addresses.data(), addresses.data() + call.inputs.size(), scratch.get(), data.pool,
              scratch_bytes});

  for (const Mirror& mirror : mirrors) {
    if (mirror.written) SendBack(call.context, mirror);
  }
  Check(cudaStreamSynchronize(call.context.stream()));
}

}  // namespace rt2::cuda
