#pragma once

#include <functional>
#include <unordered_map>
#include <utility>

#include "compiler/ir/expr.h"

namespace ge {

// Substitute for many expressions. It visits what they share only once.
class Substitution {
 public:
  explicit Substitution(std::function<Expr(Expr)> replace) : replace_(std::move(replace)) {}

  Expr operator()(Expr expr);

 private:
  std::function<Expr(Expr)> replace_;
  std::unordered_map<Expr, Expr, ExprHash> done_;
};

}  // namespace ge
