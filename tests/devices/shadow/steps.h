// The steps that the device runs itself, written from the contracts and the encodings alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime_rt2/contracts/operand.h"
#include "runtime_rt2/format/plan_generated.h"

namespace rt2::shadow {

// A copy of all that a queued step knows of an operand.
struct Binding {
  const std::byte* address = nullptr;
  DataType stored = DataType::kUndefined;
  std::vector<int64_t> dims;
  std::vector<int64_t> strides;
  Encoding encoding = Encoding::kPlain;
  bool in_file = false;  // A weight, whose address is on the host.
};

struct Call {
  const fb::Step* step;
  std::vector<Binding> inputs;
  std::vector<Binding> outputs;
};

using StepFunction = void (*)(const Call& call);

// Null if the step has to run on the CPU.
StepFunction FindStep(const fb::Step& step, const StepShapes& shapes);

// An element of float32, float16 or bfloat16.
float LoadFloat(const std::byte* element, DataType dtype);
void StoreFloat(float value, std::byte* element, DataType dtype);

}  // namespace rt2::shadow
