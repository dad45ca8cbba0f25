// Interprets an element-wise program in each thread. All threads take the same branches, and
// nothing has to be compiled on the machine that runs the model.
#include <algorithm>
#include <vector>

#include "runtime_rt2/contracts/scalar_ops.h"
#include "runtime_rt2/cuda/kernels/grid.cuh"
#include "runtime_rt2/cuda/kernels/values.cuh"
#include "runtime_rt2/format/vectors.h"

namespace rt2::cuda {
namespace {

using Op = fb::ScalarOp;

constexpr int kThreads = 128;
static_assert(kMostValues * kThreads * sizeof(Value) <= kMostShared);

// Values lie in slots of shared memory, since registers cannot be chosen at run time.
using Slot = uint8_t;

struct Instruction {
  int64_t literal;
  Op op;
  DataType dtype;
  DataType a_type;
  Slot operands[3];
  Slot result;
};

// Input i begins in slot i.
struct Program {
  int input_count;
  int output_count;
  int instruction_count;
  Slot results[kMostOperands];
  LaneGrid grid;
  Strided arrays[kMostOperands];  // The outputs, and then the inputs.
  Instruction instructions[kMostValues];
};

// One thread's values in a slot.
struct Lanes {
  Value* first;

  RT2_PORTABLE Value& operator[](int lane) const { return first[lane * kThreads]; }
};

struct Apply {
  int lanes;
  Lanes a, b, c, result;

  template <class Function>
  RT2_PORTABLE void Set(Function function) const {
#pragma unroll 1
    for (int i = 0; i < lanes; ++i) result[i] = function(i);
  }

  RT2_PORTABLE void operator()() const {}
  template <class A, class Function>
  RT2_PORTABLE void operator()(Taking<A>, Function function) const {
    Set([&](int i) { return Value::Of(function(a[i].as<A>())); });
  }
  template <class A, class B, class Function>
  RT2_PORTABLE void operator()(Taking<A, B>, Function function) const {
    Set([&](int i) { return Value::Of(function(a[i].as<A>(), b[i].as<B>())); });
  }
  template <class A, class B, class C, class Function>
  RT2_PORTABLE void operator()(Taking<A, B, C>, Function function) const {
    Set([&](int i) { return Value::Of(function(a[i].as<A>(), b[i].as<B>(), c[i].as<C>())); });
  }
};

__device__ void Execute(const Instruction& instruction, Apply apply) {
  const Op op = instruction.op;
  const DataType dtype = instruction.dtype;
  const DataType a_type = instruction.a_type;
  if (op == Op::Select) {
    return apply.Set(
        [&](int i) { return apply.a[i].as<int32_t>() != 0 ? apply.b[i] : apply.c[i]; });
  }
  if (op == Op::Not && dtype == DataType::kBool) {
    return apply.Set([&](int i) { return Value::Of(apply.a[i].as<int32_t>() ^ 1); });
  }
  if (op == Op::Constant || op == Op::Argument) {
    apply.Set([&](int) { return Value::Of(instruction.literal); });
  } else if (op != Op::Cast) {
    VisitHeldType(a_type, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        WithIntegerOp<T>(op, apply);
      } else {
        WithFloatOp<T>(op, apply);
      }
    });
    // What is left is to wrap an integer that is held in a wider type.
    if (dtype != a_type || IsShortFloat(dtype) || dtype == DataType::kBool) return;
  }
  const Lanes source = op == Op::Cast ? apply.a : apply.result;
  VisitHeldType(a_type, [&]<class T>(T) {
    apply.Set([&](int i) { return CastTo(dtype, source[i].as<T>()); });
  });
}

__global__ void __launch_bounds__(kThreads, 8)
    Elementwise(const __grid_constant__ Program program) {
  extern __shared__ uint4 shared[];
  AwaitPredecessor();
  const LaneGrid& grid = program.grid;
  if (ThreadNumber() >= grid.count) return;
  const Position position = grid.At(ThreadNumber());
  const int lanes = grid.LanesAt(position);
  const auto in = [&](int slot) {
    return Lanes{reinterpret_cast<Value*>(shared) + slot * grid.lanes * kThreads + threadIdx.x};
  };
  for (int i = 0; i < program.input_count; ++i) {
    const Strided& input = program.arrays[program.output_count + i];
    const std::byte* first = input.At(position);
    VisitStoredType(input.dtype, [&]<class T>(T) {
      ForLanes(
          lanes,
          [&](int lane) {
            return *reinterpret_cast<const T*>(first + lane * input.LaneStep(grid));
          },
          [&](int lane, T element) { in(i)[lane] = Held(element); });
    });
  }
  for (int i = 0; i < program.instruction_count; ++i) {
    const Instruction& instruction = program.instructions[i];
    const auto& [a, b, c] = instruction.operands;
    Execute(instruction, {lanes, in(a), in(b), in(c), in(instruction.result)});
  }
  for (int i = 0; i < program.output_count; ++i) {
    const Strided& output = program.arrays[i];
    std::byte* first = output.At(position);
    VisitStoredType(output.dtype, [&]<class T>(T) {
      ForLanes(
          lanes, [&](int lane) { return Stored<T>(in(program.results[i])[lane]); },
          [&](int lane, T element) {
            *reinterpret_cast<T*>(first + lane * output.LaneStep(grid)) = element;
          });
    });
  }
}

// Its operands are still the numbers of values. `types` are those of the values so far.
Instruction Translate(const fb::ScalarInstruction& source, const std::vector<DataType>& types,
                      std::span<const int64_t> arguments) {
  Instruction instruction = {source.literal(), source.op(), static_cast<DataType>(source.dtype())};
  if (source.op() == Op::Constant || source.op() == Op::Argument) {
    const bool is_double = source.op() == Op::Constant && IsFloat(instruction.dtype);
    instruction.a_type = is_double ? DataType::kDouble : DataType::kInt64;
    if (source.op() == Op::Argument) instruction.literal = arguments[source.literal()];
    return instruction;
  }
  instruction.a_type = types[source.a()];
  // The operands that an op does not take have not been checked.
  const auto number = [&](uint16_t value) -> Slot { return value < types.size() ? value : 0; };
  instruction.operands[0] = number(source.a());
  instruction.operands[1] = number(source.b());
  instruction.operands[2] = number(source.c());
  return instruction;
}

// Replaces the numbers of values by slots, and returns how many those are.
int AssignSlots(Program& program) {
  const std::span instructions(program.instructions, program.instruction_count);
  const std::span results(program.results, program.output_count);
  int readers[kMostValues] = {};
  for (const Instruction& instruction : instructions) {
    for (const Slot value : instruction.operands) ++readers[value];
  }
  for (const Slot value : results) ++readers[value];
  std::vector<Slot> slot_of, free_slots;
  int count = 0;
  while (count < program.input_count) slot_of.push_back(count++);
  for (Instruction& instruction : instructions) {
    for (Slot& operand : instruction.operands) {
      const Slot value = operand;
      operand = value < slot_of.size() ? slot_of[value] : 0;
      if (--readers[value] == 0 && value < slot_of.size()) free_slots.push_back(operand);
    }
    if (free_slots.empty()) free_slots.push_back(count++);
    instruction.result = slot_of.emplace_back(free_slots.back());
    free_slots.pop_back();
  }
  for (Slot& result : results) result = slot_of[result];
  return count;
}

}  // namespace

void LaunchElementwise(const fb::Elementwise& source, const StepShapes& shapes,
                       std::span<const BoundView> inputs, std::span<const BoundView> outputs,
                       cudaStream_t stream) {
  Program program = {static_cast<int>(inputs.size()), static_cast<int>(outputs.size())};
  std::copy(source.results()->begin(), source.results()->end(), program.results);
  std::vector<DataType> types;
  for (const Operand& input : shapes.inputs) types.push_back(input.dtype);
  for (const fb::ScalarInstruction* instruction : OrEmpty(source.instructions())) {
    program.instructions[program.instruction_count++] =
        Translate(*instruction, types, shapes.arguments);
    types.push_back(static_cast<DataType>(instruction->dtype()));
  }
  const int lane_bytes = AssignSlots(program) * kThreads * sizeof(Value);

  std::vector<const BoundView*> arrays;
  for (const BoundView& output : outputs) arrays.push_back(&output);
  for (const BoundView& input : inputs) arrays.push_back(&input);
  program.grid = LaneGrid(MakeGrid(arrays, program.arrays),
                          std::clamp(kMostShared / 2 / lane_bytes, 1, LaneGrid::kMostLanes));
  const size_t shared_bytes = lane_bytes * program.grid.lanes;
  Launch<Elementwise>({DivideUp(program.grid.count, kThreads), kThreads, shared_bytes}, program,
                      stream);
}

}  // namespace rt2::cuda
