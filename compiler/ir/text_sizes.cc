#include "compiler/ir/text_sizes.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "compiler/ir/expr_table.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using Kind = Expr::Kind;

// Shared operands make the full text exponential in the worst case.
constexpr size_t kMaxLength = 1 << 14;
constexpr int kMaxDepth = 1 << 10;

void Print(Expr size, bool is_factor, std::string& text);

void PrintSymbol(std::string_view name, std::string& text) {
  const size_t bracket = std::min(name.rfind('['), name.size());
  const std::string_view axis = name.substr(bracket);
  const bool of_input = axis.size() > 2 && axis.size() < 8 &&
                        axis.find_first_not_of("0123456789", 1) == axis.size() - 1 &&
                        axis.ends_with(']');
  text += of_input ? NameText(name.substr(0, bracket)).append(axis) : NameText(name);
}

void PrintOperands(Expr size, std::string_view separator, std::string& text) {
  for (const Expr& operand : size.operands()) {
    if (&operand != size.operands().data()) text += separator;
    Print(operand, size.kind() == Kind::kProduct, text);
  }
}

void Print(Expr size, bool is_factor, std::string& text) {
  if (text.size() > kMaxLength) return;
  const Kind kind = size.kind();
  if (kind == Kind::kConstant) {
    text += std::to_string(*size.constant());
  } else if (kind == Kind::kSymbol) {
    PrintSymbol(size.symbol_name(), text);
  } else if (kind == Kind::kProduct || (kind == Kind::kSum && !is_factor)) {
    PrintOperands(size, kind == Kind::kSum ? " + " : " * ", text);
  } else {
    text.append(FunctionName(kind)).append("(");
    PrintOperands(size, kind == Kind::kSum ? " + " : ", ", text);
    text += ')';
  }
}

class SizeParser {
 public:
  explicit SizeParser(TextScanner& in) : in_(in) {}

  // Up to and including `close`.
  Dims List(std::string_view close) {
    Dims sizes;
    while (!in_.Accept(close)) {
      sizes.push_back(Sum());
      if (!in_.At(close)) in_.Expect(",");
    }
    return sizes;
  }

 private:
  Expr Sum() {
    if (++depth_ > kMaxDepth) in_.Fail(rt2::Text("sizes nest at most {} deep", kMaxDepth));
    Expr sum = Term();
    while (in_.Accept("+")) sum = sum + Term();
    --depth_;
    return sum;
  }

  Expr Term() {
    Expr product = Factor();
    while (in_.Accept("*")) product = product * Factor();
    return product;
  }

  Expr Factor() {
    if (in_.AsNumber<int64_t>()) return Number();
    if (in_.Accept("(")) {
      const Expr inner = Sum();
      in_.Expect(")");
      return inner;
    }
    if (!in_.AtName()) in_.FailExpecting("a size");
    const std::string name = in_.Take();
    if (in_.Accept("(")) return Call(name);
    if (!in_.Accept("[")) return Expr::Symbol(name, Bounds());
    const Expr size = Expr::Symbol(rt2::Text("{}[{}]", name, Number()));
    in_.Expect("]");
    return size;
  }

  Expr Call(const std::string& name) {
    for (const Kind kind : {Kind::kFloorDiv, Kind::kFloorMod, Kind::kMin, Kind::kMax,
                            Kind::kBroadcast, Kind::kEqual, Kind::kLess, Kind::kSelect}) {
      if (FunctionName(kind) == name) return Combine(kind, List(")"));
    }
    in_.Fail(rt2::Text("'{}' is no function of sizes", name));
  }

  int64_t Number() {
    const std::optional<int64_t> number = in_.AsNumber<int64_t>();
    if (!number) in_.FailExpecting("a whole number");
    in_.Take();
    return *number;
  }

  TextScanner& in_;
  int depth_ = 0;
};

}  // namespace

std::string SizesText(const Dims& sizes) {
  const auto one = [](Expr size) {
    std::string text;
    Print(size, false, text);
    return text.size() > kMaxLength ? text + "..." : text;
  };
  return "[" + rt2::Join(sizes, ", ", one) + "]";
}

Dims ParseSizes(TextScanner& in) {
  in.Expect("[");
  return SizeParser(in).List("]");
}

}  // namespace ge
