// The compiler's symbolic integers, with which Python traces arithmetic on open sizes.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "compiler/ir/expr.h"
#include "compiler/ir/substitution.h"
#include "compiler/ir/tensor.h"
#include "python/bridge/bindings.h"
#include "python/bridge/convert.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/text.h"

namespace ge::bridge {
namespace {

// A constant overflows, or a formula is too large.
struct ExprLimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// In Python a constant is an int, and only the other expressions are objects of ours.
using Term = py::object;

Expr FromPython(py::handle term) {
  if (!PyLong_Check(term.ptr())) return term.cast<Expr>();
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(term.ptr(), &overflow);
  if (overflow != 0) throw ExprLimitError("it computes with a number that does not fit in 64 bits");
  return value;
}

Term ToPython(Expr expr) {
  return expr.is_constant() ? py::int_(*expr.constant()) : py::cast(expr);
}

py::tuple ToPython(Bounds bounds) { return py::make_tuple(bounds.min, bounds.max); }

template <class... Exprs>
auto OnTerms(Expr (*function)(Exprs...)) {
  return [function](std::conditional_t<true, py::handle, Exprs>... terms) {
    try {
      return ToPython(function(FromPython(terms)...));
    } catch (const rt2::Error& error) {
      throw ExprLimitError(error.what());
    }
  };
}

Expr Plus(Expr a, Expr b) { return a + b; }
Expr Minus(Expr a, Expr b) { return a - b; }
Expr Times(Expr a, Expr b) { return a * b; }

Expr OpenSize(size_t number) { return Expr::Symbol(rt2::Text("s{}", number)); }
size_t NumberOf(Expr size) { return std::stoul(size.symbol_name().substr(1)); }

py::list Operands(Expr expr) {
  py::list operands;
  for (const Expr operand : expr.operands()) operands.append(ToPython(operand));
  return operands;
}

// Nothing if one of them overflows, for which a run would be refused.
std::optional<Ints> Evaluate(const py::iterable& terms, const Ints& sizes) {
  Substitution evaluate([&](Expr size) { return sizes.at(NumberOf(size)); });
  Ints values;
  try {
    for (const py::handle term : terms) values.push_back(*evaluate(FromPython(term)).constant());
  } catch (const rt2::Error&) {
    return std::nullopt;
  } catch (const ExprLimitError&) {
    return std::nullopt;
  }
  return values;
}

// The bounds of expressions, given that some of them lie in narrower ranges than their own.
class Assumptions {
 public:
  void Assume(Expr expr, int64_t min, int64_t max) {
    ranges_[expr] = {min, max};
    narrowed_.clear();
  }

  Bounds BoundsOf(Expr expr) { return Narrowed(expr).bounds(); }

 private:
  // An expression with the same values, in which a symbol stands for each part that has a range.
  Expr Narrowed(Expr expr) {
    if (expr.is_constant()) return expr;
    if (const auto found = narrowed_.find(expr); found != narrowed_.end()) return found->second;
    Expr result = WithNarrowedOperands(expr);
    if (const auto assumed = ranges_.find(expr); assumed != ranges_.end()) {
      const Bounds own = result.bounds();
      Bounds both = {std::max(own.min, assumed->second.min),
                     std::min(own.max, assumed->second.max)};
      if (both.min > both.max) both = assumed->second;  // No sizes meet the assumptions.
      result = Expr::Symbol(rt2::Text("assumed{}", expr.hash()), both);
    }
    return narrowed_[expr] = result;
  }

  Expr WithNarrowedOperands(Expr expr) {
    Dims operands;
    for (const Expr operand : expr.operands()) operands.push_back(Narrowed(operand));
    if (std::ranges::equal(operands, expr.operands())) return expr;
    try {
      return Combine(expr.kind(), operands);
    } catch (const rt2::Error&) {
      return expr;  // It overflows wherever the assumptions hold, and is left for the run to
                    // refuse.
    }
  }

  std::unordered_map<Expr, Bounds, ExprHash> ranges_;
  std::unordered_map<Expr, Expr, ExprHash> narrowed_;
};

}  // namespace

void BindExprs(py::module_& module) {
  // It is no Exception, so that the handlers of a traced function let it through.
  py::register_local_exception<ExprLimitError>(module, "ExprLimitError", PyExc_BaseException);
  py::class_<Expr>(module, "Expr")
      .def(
          "__eq__", [](Expr a, Expr b) { return a == b; }, py::is_operator())
      .def("__hash__", &Expr::hash)
      .def("kind", [](Expr expr) { return static_cast<int>(expr.kind()); })
      .def("operands", &Operands)
      .def("number", &NumberOf)
      .def("bounds", [](Expr expr) { return ToPython(expr.bounds()); })
      .def_static("size", &OpenSize)
      .def_static("add", OnTerms(Plus))
      .def_static("sub", OnTerms(Minus))
      .def_static("mul", OnTerms(Times))
      .def_static("div", OnTerms(FloorDiv))
      .def_static("mod", OnTerms(FloorMod))
      .def_static("ceil_div", OnTerms(CeilDiv))
      .def_static("minimum", OnTerms(Min))
      .def_static("maximum", OnTerms(Max))
      .def_static("broadcast", OnTerms(BroadcastSize))
      .def_static("equal", OnTerms(Equal))
      .def_static("less", OnTerms(Less))
      .def_static("select", OnTerms(Select))
      .def_static("evaluate", &Evaluate);
  py::class_<Assumptions>(module, "Assumptions")
      .def(py::init<>())
      .def("assume", &Assumptions::Assume)
      .def("bounds", [](Assumptions& self, Expr expr) { return ToPython(self.BoundsOf(expr)); });
  module.attr("LARGEST_SIZE") = kSizeBounds.max;
}

}  // namespace ge::bridge
