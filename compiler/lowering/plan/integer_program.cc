#include "compiler/lowering/plan/integer_program.h"

#include <algorithm>
#include <unordered_set>

#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using Kind = Expr::Kind;
using rt2::fb::IntegerOp;

IntegerOp OpFor(Kind kind) {
  switch (kind) {
    case Kind::kSum:
      return IntegerOp::Add;
    case Kind::kProduct:
      return IntegerOp::Mul;
    case Kind::kFloorDiv:
      return IntegerOp::FloorDiv;
    case Kind::kFloorMod:
      return IntegerOp::FloorMod;
    case Kind::kMin:
      return IntegerOp::Min;
    case Kind::kMax:
      return IntegerOp::Max;
    case Kind::kEqual:
      return IntegerOp::Equal;
    default:
      return IntegerOp::Less;
  }
}

}  // namespace

Register IntegerProgram::Constant(int64_t value) {
  const auto [entry, is_new] = constants_.try_emplace(value, initial_values_.size());
  if (is_new) {
    initial_values_.push_back(value);
    is_constant_.push_back(true);
  }
  return entry->second;
}

Register IntegerProgram::NewRegister() {
  initial_values_.push_back(0);
  is_constant_.push_back(false);
  return initial_values_.size() - 1;
}

void IntegerProgram::Bind(Expr symbol, Register value) {
  if (computed_.emplace(symbol, value).second) history_.push_back(symbol);
}

std::optional<Expr> IntegerProgram::FindUnbound(std::span<const Expr> exprs) const {
  Dims pending;
  std::unordered_set<Expr, ExprHash> seen;
  const auto visit = [&](std::span<const Expr> list) {
    for (const Expr expr : list) {
      if (expr.is_constant() || computed_.contains(expr)) continue;
      if (seen.insert(expr).second) pending.push_back(expr);
    }
  };
  visit(exprs);
  while (!pending.empty()) {
    const Expr expr = pending.back();
    if (expr.kind() == Kind::kSymbol) return expr;
    pending.pop_back();
    visit(expr.operands());
  }
  return std::nullopt;
}

Register IntegerProgram::Compute(Expr expr, Instructions& code) {
  if (expr.is_constant()) return Constant(*expr.constant());
  if (const auto found = computed_.find(expr); found != computed_.end()) return found->second;
  if (expr.kind() == Kind::kSymbol) {
    throw rt2::Error(rt2::Code::kInternal, "the size {} is needed before it is known",
                     expr.symbol_name());
  }
  std::vector<Register> operands;
  for (const Expr operand : expr.operands()) operands.push_back(Compute(operand, code));
  const Register result = Combine(expr.kind(), operands, code);
  Bind(expr, result);
  return result;
}

Register IntegerProgram::Combine(Kind kind, std::span<const Register> operands,
                                 Instructions& code) {
  if (kind == Kind::kSelect) {
    return Append(IntegerOp::Select, operands[0], operands[1], operands[2], code);
  }
  Register result = operands[0];
  for (const Register operand : operands.subspan(1)) {
    if (kind == Kind::kBroadcast) {
      const Register is_one = Apply(IntegerOp::Equal, result, Constant(1), code);
      result = Append(IntegerOp::Select, is_one, operand, result, code);
    } else {
      result = Apply(OpFor(kind), result, operand, code);
    }
  }
  return result;
}

// The memory plan of a static model consists of these operations on constants.
Register IntegerProgram::Apply(IntegerOp op, Register a, Register b, Instructions& code) {
  if (is_constant_[a] && is_constant_[b]) {
    const Expr left = initial_values_[a];
    const Expr right = initial_values_[b];
    if (op == IntegerOp::Add) return Constant(*(left + right).constant());
    if (op == IntegerOp::Sub) return Constant(*(left - right).constant());
    if (op == IntegerOp::Mul) return Constant(*(left * right).constant());
    if (op == IntegerOp::FloorDiv && right != 0) return Constant(*FloorDiv(left, right).constant());
    if (op == IntegerOp::Max) return Constant(*Max(left, right).constant());
  }
  return Append(op, a, b, 0, code);
}

Register IntegerProgram::Append(IntegerOp op, Register a, Register b, Register c,
                                Instructions& code) {
  const Register result = NewRegister();
  code.emplace_back(op, result, a, b, c);
  return result;
}

void IntegerProgram::ForgetSince(size_t mark) {
  for (; history_.size() > mark; history_.pop_back()) computed_.erase(history_.back());
}

}  // namespace ge
