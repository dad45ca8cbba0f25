// Turns expressions into the runtime's registers and instructions.
#pragma once

#include <tsl/robin_map.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/ir/expr.h"
#include "runtime_rt2/format/plan_generated.h"

namespace ge {

using Register = uint32_t;
using Instructions = std::vector<rt2::fb::Instruction>;

class IntegerProgram {
 public:
  IntegerProgram() { Constant(0); }

  const std::vector<int64_t>& initial_values() const { return initial_values_; }

  Register Constant(int64_t value);
  Register NewRegister();
  void Bind(Expr symbol, Register value);
  // A symbol in one of the expressions that has no register yet.
  std::optional<Expr> FindUnbound(std::span<const Expr> exprs) const;

  // These append to `code` what has not been computed before.
  Register Compute(Expr expr, Instructions& code);
  Register Apply(rt2::fb::IntegerOp op, Register a, Register b, Instructions& code);

  // What a block computed is not there for the code after it, since the block may not have run.
  size_t Mark() const { return history_.size(); }
  void ForgetSince(size_t mark);

 private:
  Register Append(rt2::fb::IntegerOp op, Register a, Register b, Register c, Instructions& code);
  Register Combine(Expr::Kind kind, std::span<const Register> operands, Instructions& code);

  std::vector<int64_t> initial_values_;
  std::vector<bool> is_constant_;
  tsl::robin_pg_map<int64_t, Register> constants_;  // Of prime size, as most are multiples of 64.
  std::unordered_map<Expr, Register, ExprHash> computed_;
  std::vector<Expr> history_;
};

}  // namespace ge
