// Turns an element-wise program into calls of array ops.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/contracts/scalar_ops.h"
#include "runtime_rt2/cpu/elementwise/scalar_program.h"
#include "runtime_rt2/format/elementwise_generated.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2 {
namespace {

using Op = fb::ScalarOp;

int64_t CostOf(Op op) {
  if (op == Op::Tan || (op >= Op::Sinh && op <= Op::Atanh)) return 40;
  if (op == Op::Mod || op == Op::Fmod) return 16;
  return op >= Op::Exp || op == Op::Pow ? 4 : 1;
}

// One of a chain of ops. Each after the first reads the result before it, and is commutative.
struct Link {
  enum Other { kNone, kFirst, kThird };

  ArrayOp op;
  Other other = kNone;  // Which operand of the joined op it reads too.
};

struct Chain {
  std::vector<Link> links;
  ArrayOp joined;
};

std::array<Chain, 6> Chains() {
  using enum DataType;
  const VectorArrayOps& ops = RT2_DISPATCH(kVectorArrayOps);
  const auto link = [](Op op, Link::Other other = Link::kNone) {
    return Link{FindArrayOp(op, kFloat), other};
  };
  const Link divide = link(Op::Div), round = link(Op::Round), add = link(Op::Add, Link::kThird);
  return {{{{link(Op::Mul), add}, ops.product_plus},
           {{link(Op::Sigmoid), link(Op::Mul, Link::kFirst)}, ops.silu},
           {{divide, round, add, round}, ops.rounded_quotient_plus},
           {{divide, round, round}, ops.rounded_quotient},
           {{link(Op::Max),
             link(Op::Min, Link::kThird),
             {FindConversion(kFloat, kInt32)},
             {FindConversion(kInt32, kUint8)}},
            ops.clamped_byte},
           {{link(Op::Max), link(Op::Min, Link::kThird)}, ops.clamped}}};
}

}  // namespace

class ScalarCompiler {
  using ArrayId = ScalarProgram::ArrayId;
  using Call = ScalarProgram::Call;

 public:
  explicit ScalarCompiler(ScalarProgram& program) : program_(program) {}

  void AddInput(DataType dtype) {
    program_.inputs_.push_back({array_count_, 0, static_cast<int64_t>(SizeOf(dtype))});
    values_.push_back({.dtype = dtype, .stored = array_count_++});
  }

  void AddInstruction(const fb::ScalarInstruction& instruction) {
    const auto dtype = static_cast<DataType>(instruction.dtype());
    values_.push_back(Translate(instruction, dtype));
  }

  void AddOutput(uint16_t result, DataType dtype, bool sole) {
    Value& value = values_[result];
    ArrayId array = Stored(value);
    // RunChunk relies on this, to write outputs that share memory with inputs.
    const auto makes_it = [&](const Call& call) { return call.result == array; };
    const auto& calls = program_.calls_;
    if (sole ? calls.empty() || !makes_it(calls.back()) : std::ranges::none_of(calls, makes_it)) {
      array = Emit(FindConversion(HeldAs(dtype), dtype), {Held(value)});
    }
    program_.outputs_.push_back({array, 0, static_cast<int64_t>(SizeOf(dtype))});
  }

  // Calls whose results only the next one reads save passes by joining it, where an op does all.
  void JoinCalls() {
    const std::vector<uint32_t> readers = CountReaders();
    const auto chains = Chains();
    const std::span<const Call> given = program_.calls_;
    std::vector<Call> calls;
    for (size_t i = 0; i < given.size();) {
      calls.push_back(given[i]);
      i += JoinFirst(given.subspan(i), chains, readers, calls.back());
    }
    program_.calls_ = std::move(calls);
  }

  // A slot is free again after the last call that reads its array. An input keeps its own, so that
  // the next chunk may find there what it needs.
  void AssignSlots() {
    constexpr uint32_t kNoSlot = ~uint32_t{0};
    std::vector<uint32_t> readers = CountReaders();
    std::vector<uint32_t> slots(array_count_, kNoSlot);
    std::vector<uint32_t> free_slots;
    const auto take_slot = [&](ArrayId array) {
      if (free_slots.empty()) free_slots.push_back(program_.slot_count_++);
      slots[array] = free_slots.back();
      free_slots.pop_back();
      return slots[array];
    };
    for (ScalarProgram::Port& input : program_.inputs_) input.slot = program_.slot_count_++;
    for (Call& call : program_.calls_) {
      call.slot = take_slot(call.result);
      for (const ArrayId operand : call.operands) {
        if (--readers[operand] == 0 && slots[operand] != kNoSlot)
          free_slots.push_back(slots[operand]);
      }
    }
    program_.table_bytes_ = (array_count_ * sizeof(ArrayRef) + 63) / 64 * 64;
  }

 private:
  static constexpr ArrayId kNotMade = ~ArrayId{0};

  // It has at least one of its two arrays, and gets the other when that is first needed.
  struct Value {
    DataType dtype;
    ArrayId held = kNotMade;    // Of the type HeldAs(dtype).
    ArrayId stored = kNotMade;  // Of its own.
  };

  // Sets `joined` to a call that stands for the first ones, and returns how many those are.
  static size_t JoinFirst(std::span<const Call> calls, std::span<const Chain> chains,
                          std::span<const uint32_t> readers, Call& joined) {
    for (const Chain& chain : chains) {
      const size_t length = chain.links.size();
      if (length > calls.size() ||
          !std::ranges::equal(chain.links, calls.first(length), {}, &Link::op, &Call::op))
        continue;
      Call call = {chain.joined, calls[0].operands, calls[0].result, 0};
      size_t taken = 1;
      while (taken < length && Append(call, calls[taken], chain.links[taken].other, readers))
        ++taken;
      if (taken < length) continue;
      joined = call;
      return length;
    }
    return 1;
  }

  static bool Append(Call& call, const Call& next, Link::Other other,
                     std::span<const uint32_t> readers) {
    if (readers[call.result] == 0 ||
        readers[call.result] != std::ranges::count(next.operands, call.result))
      return false;
    const ArrayId operand = next.operands[next.operands[0] == call.result ? 1 : 0];
    if (other == Link::kFirst && operand != call.operands[0]) return false;
    if (other == Link::kThird) {
      if (operand == call.result) return false;
      call.operands[2] = operand;
    }
    call.result = next.result;
    return true;
  }

  std::vector<uint32_t> CountReaders() const {
    std::vector<uint32_t> readers(array_count_, 0);
    for (const Call& call : program_.calls_) {
      for (const ArrayId operand : call.operands) ++readers[operand];
    }
    for (const ScalarProgram::Port& output : program_.outputs_) ++readers[output.array];
    return readers;
  }

  ArrayId Held(Value& value) {
    if (value.held == kNotMade)
      value.held = Convert(value.stored, value.dtype, HeldAs(value.dtype));
    return value.held;
  }

  ArrayId Stored(Value& value) {
    if (value.stored == kNotMade)
      value.stored = Convert(value.held, HeldAs(value.dtype), value.dtype);
    return value.stored;
  }

  Value Translate(const fb::ScalarInstruction& instruction, DataType dtype) {
    const Op op = instruction.op();
    if (op == Op::Constant) return {dtype, Literal(instruction.literal(), dtype)};
    if (op == Op::Argument) {
      program_.constants_.push_back({array_count_, instruction.literal(), {}});
      return Cast(array_count_++, DataType::kInt64, dtype);
    }
    Value& a = values_[instruction.a()];
    if (op == Op::Cast) return Cast(Held(a), HeldAs(a.dtype), dtype);
    if (op == Op::Select) {
      return {dtype, Emit(FindArrayOp(op, HeldAs(dtype)), {Held(a), Held(values_[instruction.b()]),
                                                           Held(values_[instruction.c()])})};
    }
    return Arithmetic(op, a, IsBinary(op) ? values_[instruction.b()] : a, dtype);
  }

  Value Arithmetic(Op op, Value& a, Value& b, DataType dtype) {
    const ArrayOp on_bytes = FindByteOp(op, a.dtype);
    if (on_bytes != nullptr && (a.held == kNotMade || b.held == kNotMade))
      return {.dtype = dtype, .stored = Emit(on_bytes, {Stored(a), Stored(b)})};
    if (a.dtype == DataType::kBool && op == Op::Not) {
      Value no = {a.dtype, Literal(0, a.dtype)};
      return Arithmetic(Op::Equal, a, no, dtype);
    }
    program_.cost_ += CostOf(op) - 1;
    const ArrayId result = Emit(FindArrayOp(op, HeldAs(a.dtype)), {Held(a), Held(b)});
    const bool may_wrap = IsInteger(a.dtype) && !IsComparison(op) && !TakesBool(op);
    return may_wrap ? Cast(result, HeldAs(dtype), dtype) : Value{dtype, result};
  }

  ArrayId Literal(int64_t literal, DataType dtype) {
    ScalarProgram::Constant constant{array_count_, -1, {}};
    VisitElementType(dtype, [&]<class T>(T) {
      const auto value = ValueOf(IsFloat(dtype) ? ConvertElement<T>(std::bit_cast<double>(literal))
                                                : ConvertElement<T>(literal));
      auto* bytes = reinterpret_cast<std::byte*>(constant.block.data());
      for (size_t i = 0; i < kArrayBlock; ++i)
        std::memcpy(bytes + i * sizeof value, &value, sizeof value);
    });
    program_.constants_.push_back(constant);
    return array_count_++;
  }

  // Only the stored array is made, so the value wraps or rounds to what its type has.
  Value Cast(ArrayId array, DataType held, DataType to) {
    const DataType between = to == DataType::kBool ? held : HeldAs(to);
    return {.dtype = to, .stored = Convert(Convert(array, held, between), between, to)};
  }

  ArrayId Convert(ArrayId array, DataType from, DataType to) {
    return from == to ? array : Emit(FindConversion(from, to), {array});
  }

  ArrayId Emit(ArrayOp op, std::initializer_list<ArrayId> operands) {
    Call call{op, {}, array_count_++, 0};
    call.operands.fill(*operands.begin());
    std::ranges::copy(operands, call.operands.begin());
    program_.calls_.push_back(call);
    ++program_.cost_;
    return call.result;
  }

  ScalarProgram& program_;
  std::vector<Value> values_;
  ArrayId array_count_ = 0;
};

ScalarProgram::ScalarProgram(const fb::Elementwise& source, std::span<const DataType> inputs,
                             std::span<const DataType> outputs) {
  ScalarCompiler compiler(*this);
  for (const DataType dtype : inputs) compiler.AddInput(dtype);
  for (const fb::ScalarInstruction* instruction : OrEmpty(source.instructions())) {
    compiler.AddInstruction(*instruction);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    compiler.AddOutput(source.results()->Get(i), outputs[i], outputs.size() == 1);
  }
  compiler.JoinCalls();
  compiler.AssignSlots();
}

}  // namespace rt2
