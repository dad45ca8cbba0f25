#include "runtime_rt2/executor/integer_program.h"

#include <algorithm>
#include <string>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/vectors.h"

namespace rt2 {
namespace {

[[noreturn]] void FailCheck(const fb::Check& check, std::span<const int64_t> registers) {
  const auto& values = OrEmpty(check.values());
  std::string message;
  for (uint32_t i = 0; i < check.texts()->size(); ++i) {
    message += check.texts()->Get(i)->string_view();
    if (i < values.size()) message += std::to_string(registers[values[i]]);
  }
  throw Error(Code::kInvalidInput, "{}", message);
}

bool RoundsUp(int64_t a, int64_t b) { return a % b != 0 && (a < 0) != (b < 0); }

// Returns false on overflow.
bool Compute(fb::IntegerOp op, int64_t a, int64_t b, int64_t c, int64_t& result) {
  using enum fb::IntegerOp;
  // clang-format off
  switch (op) {
    case Add: return !__builtin_add_overflow(a, b, &result);
    case Sub: return !__builtin_sub_overflow(a, b, &result);
    case Mul: return !__builtin_mul_overflow(a, b, &result);
    case FloorDiv:
      if (b == 0 || b == -1) return !__builtin_mul_overflow(a, b, &result);
      result = a / b - (RoundsUp(a, b) ? 1 : 0);
      break;
    case FloorMod: result = b == 0 || b == -1 ? 0 : a % b + (RoundsUp(a, b) ? b : 0); break;
    case Min: result = std::min(a, b); break;
    case Max: result = std::max(a, b); break;
    case Equal: result = a == b ? 1 : 0; break;
    case Less: result = a < b ? 1 : 0; break;
    case Select: result = a != 0 ? b : c; break;
    default: result = a;
  }
  // clang-format on
  return true;
}

}  // namespace

void RunIntegerProgram(const fb::Plan& plan, const fb::Segment& segment,
                       std::span<int64_t> registers) {
  for (const fb::Instruction* instruction : OrEmpty(segment.program())) {
    const int64_t a = registers[instruction->a()];
    if (instruction->op() == fb::IntegerOp::Check) {
      if (a == 0) FailCheck(*plan.checks()->Get(instruction->b()), registers);
      continue;
    }
    const int64_t b = registers[instruction->b()];
    if (!Compute(instruction->op(), a, b, registers[instruction->c()],
                 registers[instruction->result()])) {
      throw Error(Code::kInvalidInput, "a size overflows 64 bits: {}({}, {})",
                  fb::EnumNameIntegerOp(instruction->op()), a, b);
    }
  }
}

}  // namespace rt2
