#include "runtime_rt2/contracts/checker.h"

#include <string>

#include "runtime_rt2/base/error.h"

namespace rt2::contract {

std::string_view Name(Port::Kind kind) {
  if (kind == Port::Kind::kArgument) return "argument";
  return kind == Port::Kind::kInput ? "input" : "output";
}

void Checker::RejectType(const Port& port, DataType dtype) const {
  Reject(port, Text("to be {}", rt2::Name(dtype)));
}

void Checker::RejectEncoding(const Port& port, Encoding encoding) const {
  Reject(port, Text("to have the encoding {}", CodecOf(encoding).name));
}

void Checker::RejectRank(const Port& port, size_t rank) const {
  Reject(port, Text("to have rank {}", rank));
}

void Checker::RejectDims(const Port& port, std::span<const int64_t> dims) const {
  Reject(port, Text("to have the dims [{}]", Join(dims)));
}

void Checker::RequireEvenRows(const Port& port) const {
  const Operand& operand = (*this)[port];
  if (operand.ElementCount() == 0) return;
  int64_t rows = 1;
  int64_t stride = 0;
  for (size_t axis = operand.rank() - 1; axis-- > 0;) {
    if (operand.dims[axis] == 1) continue;
    if (rows == 1) stride = operand.strides[axis];
    Require(port, operand.strides[axis] == stride * rows, "to have evenly spaced rows");
    rows *= operand.dims[axis];
  }
}

void Checker::Reject(const Port& port, std::string_view rule) const {
  std::string actual = "absent";
  if (port.kind == Port::Kind::kArgument) {
    actual = Text("[{}]", Join(shapes_.arguments.subspan(port.index, port.count)));
  } else if (const Operand& operand = (*this)[port]; operand.present()) {
    actual =
        Text("{}[{}] ", rt2::Name(operand.dtype), Join(operand.dims)) +
        (operand.encoding == Encoding::kPlain ? Text("with strides [{}]", Join(operand.strides))
                                              : Text("in {}", CodecOf(operand.encoding).name));
  }
  throw Error(Code::kCorruptModel, "{} {} '{}' of {} {}, but it is {}", Name(port.kind), port.index,
              port.name, step_, rule, actual);
}

void Checker::Reject(std::string_view rule) const {
  throw Error(Code::kCorruptModel, "{} to have {}", step_, rule);
}

}  // namespace rt2::contract
