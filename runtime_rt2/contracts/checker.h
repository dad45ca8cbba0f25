// The rules that contracts are written in. Each passes over an operand that is absent.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "runtime_rt2/contracts/operand.h"
#include "runtime_rt2/contracts/port.h"

namespace rt2::contract {

std::string_view Name(Port::Kind kind);

class Checker {
 public:
  using Sizes = std::initializer_list<int64_t>;

  Checker(std::string_view step, const StepShapes& shapes) : step_(step), shapes_(shapes) {}

  const StepShapes& shapes() const { return shapes_; }
  const Operand& operator[](const Port& port) const { return ListOf(port)[port.index]; }
  std::span<const int64_t> operator[](const Argument& port) const { return shapes_[port]; }
  // How many operands an input or output port has.
  size_t CountOf(const Port& port) const {
    return port.variadic ? ListOf(port).size() - port.index : 1;
  }

  // `rule` goes on from "expected: input 1 'k' of Attention ...", as "to be present" does.
  void Require(const Port& port, bool holds, std::string_view rule) const {
    if (!holds) Reject(port, rule);
  }
  // For the step's parameters: `rule` goes on from "expected: Attention to have ...".
  void Require(bool holds, std::string_view rule) const {
    if (!holds) Reject(rule);
  }

  void RequireType(const Port& port, DataType dtype) const;
  void RequireEncoding(const Port& port, Encoding encoding) const;
  void RequireRank(const Port& port, size_t rank) const;
  void RequireDims(const Port& port, std::span<const int64_t> dims) const;
  void RequireDims(const Port& port, Sizes dims) const { RequireDims(port, std::span(dims)); }
  // Those dims, row-major with no gaps.
  void RequireDense(const Port& port, Sizes dims) const;
  void RequireContiguousLastAxis(const Port& port) const;
  // A contiguous last axis, and others that flatten to one stride.
  void RequireRows(const Port& port) const;

 private:
  std::span<const Operand> ListOf(const Port& port) const {
    return port.kind == Port::Kind::kInput ? shapes_.inputs : shapes_.outputs;
  }
  [[noreturn]] void Reject(const Port& port, std::string_view rule) const;
  [[noreturn]] void Reject(std::string_view rule) const;

  std::string_view step_;
  const StepShapes& shapes_;
};

}  // namespace rt2::contract
