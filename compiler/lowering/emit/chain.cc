#include "compiler/lowering/emit/chain.h"

#include <algorithm>
#include <bit>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "compiler/ops/core/control_flow.h"

namespace ge {
namespace {

using rt2::fb::ScalarOp;

const std::unordered_map<std::string_view, ScalarOp>& ScalarOps() {
  using enum ScalarOp;
  static const std::unordered_map<std::string_view, ScalarOp> kOps = {
      {"Neg", Neg},
      {"Abs", Abs},
      {"Sign", Sign},
      {"Sqrt", Sqrt},
      {"Exp", Exp},
      {"Log", Log},
      {"Erf", Erf},
      {"Tanh", Tanh},
      {"Sigmoid", Sigmoid},
      {"Relu", Relu},
      {"Sin", Sin},
      {"Cos", Cos},
      {"Tan", Tan},
      {"Asin", Asin},
      {"Acos", Acos},
      {"Atan", Atan},
      {"Sinh", Sinh},
      {"Cosh", Cosh},
      {"Asinh", Asinh},
      {"Acosh", Acosh},
      {"Atanh", Atanh},
      {"Floor", Floor},
      {"Ceil", Ceil},
      {"Round", Round},
      {"IsNan", NotEqual},
      {"LogicalNot", Not},
      {"BitwiseNot", Not},
      {"Add", Add},
      {"Sub", Sub},
      {"Mul", Mul},
      {"RealDiv", Div},
      {"Pow", Pow},
      {"Maximum", Max},
      {"Minimum", Min},
      {"Mod", Mod},
      {"Equal", Equal},
      {"Less", Less},
      {"LessEqual", LessOrEqual},
      {"Greater", Less},
      {"GreaterEqual", LessOrEqual},
      {"LogicalAnd", And},
      {"LogicalOr", Or},
      {"BitwiseAnd", And},
      {"BitwiseOr", Or},
      {"BitwiseXor", Xor},
      {"BitShift", ShiftLeft},
      {"SelectV2", Select},
      {"Cast", Cast},
      {"Expm1", Expm1},
      {"Log1p", Log1p},
      {"Softplus", Softplus},
      {"FusedGelu", Gelu},
      {"FusedGeluTanh", GeluTanh},
  };
  return kOps;
}

bool IsLiteral(const Value& value) {
  return value.constant() != nullptr && value.constant()->count() == 1;
}

bool IsArgument(const Value& value) {
  return value.producer().type() == "ShapeValue" && KnownScalar(&value).has_value();
}

// The type in which a power loses nothing of either operand.
DataType PowerType(DataType base, DataType exponent) {
  if (base == exponent) return base;
  if (!IsFloat(base)) return IsFloat(exponent) ? DataType::kDouble : DataType::kInt64;
  return base == DataType::kDouble || exponent == DataType::kDouble ? DataType::kDouble
                                                                    : DataType::kFloat;
}

class ProgramWriter {
 public:
  using Number = uint16_t;

  ScalarProgram Run(const Chain& chain) {
    for (const Node* node : chain) numbers_.emplace(node->output(), 0);
    for (const Node* node : chain) {
      for (const Value* input : node->inputs()) {
        if (!numbers_.contains(input) && !IsLiteral(*input) && !IsArgument(*input)) AddInput(input);
      }
    }
    for (const Node* node : chain) numbers_[node->output()] = Translate(*node);
    return std::move(program_);
  }

 private:
  void AddInput(const Value* value) {
    numbers_.emplace(value, program_.inputs.size());
    program_.inputs.push_back(value);
  }

  Number Emit(ScalarOp op, DataType dtype, Number a = 0, Number b = 0, Number c = 0,
              int64_t literal = 0) {
    program_.instructions.emplace_back(op, static_cast<uint8_t>(dtype), a, b, c, literal);
    return program_.inputs.size() + program_.instructions.size() - 1;
  }

  Number Scalar(const Value& value) {
    if (IsArgument(value)) {
      program_.arguments.push_back(*KnownScalar(&value));
      return Emit(ScalarOp::Argument, value.dtype(), 0, 0, 0, std::ssize(program_.arguments) - 1);
    }
    const Tensor& tensor = *value.constant();
    const int64_t bits =
        IsFloat(value.dtype()) ? std::bit_cast<int64_t>(tensor.ToFloats()[0]) : tensor.ToInts()[0];
    return Emit(ScalarOp::Constant, value.dtype(), 0, 0, 0, bits);
  }

  Number Operand(const Value* value) {
    if (value == nullptr) return 0;
    if (!numbers_.contains(value)) numbers_.emplace(value, Scalar(*value));
    return numbers_.at(value);
  }

  Number Convert(Number x, DataType from, DataType to) {
    if (from == to) return x;
    if (to != DataType::kBool) return Emit(ScalarOp::Cast, to, x);
    return Emit(ScalarOp::NotEqual, to, x, Emit(ScalarOp::Constant, from));
  }

  Number Translate(const Node& node) {
    const std::string& type = node.type();
    const DataType dtype = node.output()->dtype();
    ScalarOp op = ScalarOps().at(type);
    Number a = Operand(node.input(0));
    Number b = Operand(node.input(1));
    if (type == "Cast") return Convert(a, node.input(0)->dtype(), dtype);
    if (type == "Pow") {
      const DataType wide = PowerType(dtype, node.input(1)->dtype());
      a = Convert(a, dtype, wide);
      b = Convert(b, node.input(1)->dtype(), wide);
      return Convert(Emit(op, wide, a, b), wide, dtype);
    }
    if (type == "IsNan") b = a;
    if (type == "Greater" || type == "GreaterEqual") std::swap(a, b);
    if (type == "Mod" && node.attr<int64_t>("fmod") != 0) op = ScalarOp::Fmod;
    if (type == "BitShift" && node.attr<std::string>("direction") == "RIGHT")
      op = ScalarOp::ShiftRight;
    return Emit(op, dtype, a, b, Operand(node.input(2)));
  }

  ScalarProgram program_;
  std::unordered_map<const Value*, Number> numbers_;
};

}  // namespace

bool IsElementwise(const Node& node) { return ScalarOps().contains(node.type()); }

ScalarProgram ScalarProgram::Of(const Chain& chain) { return ProgramWriter().Run(chain); }

flatbuffers::Offset<rt2::fb::Elementwise> ScalarProgram::Write(
    flatbuffers::FlatBufferBuilder& tables) const {
  const std::vector<uint16_t> results = {
      static_cast<uint16_t>(inputs.size() + instructions.size() - 1)};
  return rt2::fb::CreateElementwiseDirect(tables, &instructions, &results);
}

}  // namespace ge
