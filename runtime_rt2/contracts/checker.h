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

  // These are inline, since a run whose sizes change comes here for every operand.
  void RequireType(const Port& port, DataType dtype) const {
    const Operand& operand = (*this)[port];
    if (operand.dtype != dtype && operand.present()) RejectType(port, dtype);
  }
  void RequireEncoding(const Port& port, Encoding encoding) const {
    const Operand& operand = (*this)[port];
    if (operand.encoding != encoding && operand.present()) RejectEncoding(port, encoding);
  }
  void RequireRank(const Port& port, size_t rank) const {
    const Operand& operand = (*this)[port];
    if (operand.rank() != rank && operand.present()) RejectRank(port, rank);
  }
  void RequireDims(const Port& port, std::span<const int64_t> dims) const {
    const Operand& operand = (*this)[port];
    bool same = operand.rank() == dims.size();
    for (size_t axis = 0; same && axis < dims.size(); ++axis)
      same = operand.dims[axis] == dims[axis];
    if (!same && operand.present()) RejectDims(port, dims);
  }
  void RequireDims(const Port& port, Sizes dims) const { RequireDims(port, std::span(dims)); }
  // Those dims, row-major with no gaps.
  void RequireDense(const Port& port, Sizes dims) const {
    if (!(*this)[port].present()) return;
    RequireDims(port, dims);
    Require(port, (*this)[port].IsDense(), "to be row-major with no gaps");
  }
  // Each operand of the port is row-major with no gaps.
  void RequireAllDense(const Port& port) const {
    for (size_t i = 0; i < CountOf(port); ++i)
      Require(port.At(i), (*this)[port.At(i)].IsDense(), "to be row-major with no gaps");
  }
  void RequireContiguousLastAxis(const Port& port) const {
    const Operand& operand = (*this)[port];
    if (!operand.present()) return;
    Require(port,
            operand.rank() >= 1 && (operand.strides.back() == 1 || operand.dims.back() == 1 ||
                                    operand.ElementCount() == 0),
            "to have a contiguous last axis");
  }
  // A contiguous last axis, and others that flatten to one stride.
  void RequireRows(const Port& port) const {
    RequireContiguousLastAxis(port);
    if ((*this)[port].rank() > 2) RequireEvenRows(port);
  }
  // Rounded rows then fit where the floats would lie.
  void RequireRoundable(const Port& port) const {
    const Operand& operand = (*this)[port];
    if (!operand.rounded) return;
    RequireType(port, DataType::kFloat);
    Require(port, operand.rank() >= 1 && operand.dims.back() >= 2 && operand.IsDense(),
            "to be dense, with two columns or more, if it is rounded");
  }

 private:
  std::span<const Operand> ListOf(const Port& port) const {
    return port.kind == Port::Kind::kInput ? shapes_.inputs : shapes_.outputs;
  }
  void RequireEvenRows(const Port& port) const;
  [[noreturn]] void RejectType(const Port& port, DataType dtype) const;
  [[noreturn]] void RejectEncoding(const Port& port, Encoding encoding) const;
  [[noreturn]] void RejectRank(const Port& port, size_t rank) const;
  [[noreturn]] void RejectDims(const Port& port, std::span<const int64_t> dims) const;
  [[noreturn]] void Reject(const Port& port, std::string_view rule) const;
  [[noreturn]] void Reject(std::string_view rule) const;

  std::string_view step_;
  const StepShapes& shapes_;
};

}  // namespace rt2::contract
