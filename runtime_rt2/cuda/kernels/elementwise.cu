// Interprets an element-wise program, once in each thread. All threads take the same branches, and
// nothing has to be compiled on the machine that runs the model.
#include <utility>

#include "runtime_rt2/cuda/kernels/grid.cuh"
#include "runtime_rt2/cuda/kernels/values.cuh"
#include "runtime_rt2/format/vectors.h"
#include "runtime_rt2/kernels/elementwise/scalar_ops.h"

namespace rt2::cuda {
namespace {

using Op = fb::ScalarOp;

struct Instruction {
  int64_t literal;
  Op op;
  DataType dtype;
  DataType a_type;
  uint8_t operands[3];
};

struct Program {
  int input_count;
  int output_count;
  int instruction_count;
  uint8_t results[kMostOperands];
  Grid grid;
  Strided arrays[kMostOperands];  // The outputs, and then the inputs.
  Instruction instructions[kMostValues];
};

struct Apply {
  Value a, b, c;

  RT2_PORTABLE Value operator()() const { return a; }
  template <class A, class Function>
  RT2_PORTABLE Value operator()(Taking<A>, Function function) const {
    return Value::Of(function(a.as<A>()));
  }
  template <class A, class B, class Function>
  RT2_PORTABLE Value operator()(Taking<A, B>, Function function) const {
    return Value::Of(function(a.as<A>(), b.as<B>()));
  }
  template <class A, class B, class C, class Function>
  RT2_PORTABLE Value operator()(Taking<A, B, C>, Function function) const {
    return Value::Of(function(a.as<A>(), b.as<B>(), c.as<C>()));
  }
};

__device__ Value Cast(Value value, DataType from, DataType to) {
  return VisitHeldType(from, [&]<class T>(T) { return CastTo(to, value.as<T>()); });
}

__device__ Value Execute(const Instruction& instruction, const Value* values) {
  const auto [literal, op, dtype, a_type, operands] = instruction;
  const bool literal_operand = op == Op::Constant || op == Op::Argument;
  Value a = literal_operand ? Value::Of(literal) : values[operands[0]];
  if (op == Op::Select) return values[operands[a.as<int32_t>() != 0 ? 1 : 2]];
  if (op == Op::Not && dtype == DataType::kBool) return Value::Of(a.as<int32_t>() ^ 1);
  if (op == Op::Bitcast) {
    alignas(8) std::byte bytes[8];
    StoreValue(a, bytes, a_type);
    return LoadValue(bytes, dtype);
  }
  if (!literal_operand && op != Op::Cast) {
    const Apply apply = {a, values[operands[1]], a};
    a = VisitHeldType(a_type, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        return WithIntegerOp<T>(op, apply);
      } else {
        return WithFloatOp<T>(op, apply);
      }
    });
    // What is left is to wrap an integer that is held in a wider type.
    if (dtype != a_type || IsShortFloat(dtype)) return a;
  }
  return Cast(a, a_type, dtype);
}

__global__ void __launch_bounds__(kBlock, 4) Elementwise(const __grid_constant__ Program program) {
  AwaitPredecessor();
  if (ThreadNumber() >= program.grid.count) return;
  const Position position = program.grid.At(ThreadNumber());
  Value values[kMostValues];
  for (int i = 0; i < program.input_count; ++i) {
    const Strided& input = program.arrays[program.output_count + i];
    values[i] = LoadValue(input.At(position), input.dtype);
  }
  for (int i = 0; i < program.instruction_count; ++i) {
    values[program.input_count + i] = Execute(program.instructions[i], values);
  }
  for (int i = 0; i < program.output_count; ++i) {
    const Strided& output = program.arrays[i];
    StoreValue(values[program.results[i]], output.At(position), output.dtype);
  }
}

// `types` are those of the values so far.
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
  const auto number = [&](uint16_t value) -> uint8_t { return value < types.size() ? value : 0; };
  instruction.operands[0] = number(source.a());
  instruction.operands[1] = number(source.b());
  instruction.operands[2] = number(source.c());
  return instruction;
}

}  // namespace

void LaunchElementwise(const fb::Elementwise& source, const StepShapes& shapes,
                       std::span<const Array> inputs, std::span<const Array> outputs,
                       cudaStream_t stream) {
  Program program = {static_cast<int>(inputs.size()), static_cast<int>(outputs.size())};
  std::vector<const Array*> arrays;
  for (const Array& output : outputs) arrays.push_back(&output);
  for (const Array& input : inputs) arrays.push_back(&input);
  program.grid = MakeGrid(arrays, program.arrays);
  std::copy(source.results()->begin(), source.results()->end(), program.results);

  std::vector<DataType> types;
  for (const Operand& input : shapes.inputs) types.push_back(input.dtype);
  for (const fb::ScalarInstruction* instruction : OrEmpty(source.instructions())) {
    program.instructions[program.instruction_count++] =
        Translate(*instruction, types, shapes.arguments);
    types.push_back(static_cast<DataType>(instruction->dtype()));
  }
  Launch<Elementwise>(ThreadForEach(program.grid.count), program, stream);
}

}  // namespace rt2::cuda
