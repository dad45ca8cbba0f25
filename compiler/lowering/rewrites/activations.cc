#include "compiler/lowering/rewrites/activations.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <ranges>
#include <unordered_map>

#include "compiler/lowering/core/matching.h"

namespace ge {
namespace {

using rt2::Activation;
using rt2::ActivationKind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr size_t kMaxNodes = 16;
constexpr size_t kMaxUses = 6;

using Polynomial = std::array<double, 4>;  // In x, lowest power first.
constexpr Polynomial kZero = {};
constexpr Polynomial kOne = {1};
constexpr Polynomial kIdentity = {0, 1};

enum class Curve : uint8_t { kNone, kErf, kTanh, kSigmoid, kClamp };

// term + factor * curve(argument), which every activation and each of its parts can be written as.
struct Formula {
  Polynomial term = {};
  Polynomial factor = {};
  Polynomial argument = {};
  Curve curve = Curve::kNone;
  double low = -kInfinity;  // Of kClamp.
  double high = kInfinity;

  bool polynomial() const { return curve == Curve::kNone; }
  bool constant() const { return polynomial() && term == Polynomial{term[0]}; }
};
using MaybeFormula = std::optional<Formula>;

// Terms are never merged, nor multiplied by 0: for an infinite x that would change the result.
MaybeFormula Sum(Formula a, Formula b) {
  if (!b.polynomial()) std::swap(a, b);
  if (!b.polynomial()) return {};
  for (size_t power = 0; power < a.term.size(); ++power) {
    if (a.term[power] != 0 && b.term[power] != 0) return {};
    a.term[power] += b.term[power];
  }
  return a;
}

bool MultiplyBy(Polynomial& a, const Polynomial& b) {
  Polynomial product = {};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return false;
      product[i + j] += a[i] * b[j];
    }
  }
  a = product;
  return true;
}

MaybeFormula Times(Formula a, Formula b) {
  if (!b.polynomial()) std::swap(a, b);
  if (!b.polynomial() || b.term == kZero || (a.polynomial() && a.term == kZero)) return {};
  return MultiplyBy(a.term, b.term) && MultiplyBy(a.factor, b.term) ? MaybeFormula(a)
                                                                    : std::nullopt;
}

MaybeFormula Through(Curve curve, const Formula& x) {
  if (!x.polynomial()) return {};
  return Formula{.factor = kOne, .argument = x.term, .curve = curve};
}

MaybeFormula Bounded(Formula x, Formula bound, bool from_below) {
  if (x.constant()) std::swap(x, bound);
  if (x.polynomial()) x = *Through(Curve::kClamp, x);
  const double limit = bound.term[0];
  if (!bound.constant() || std::isnan(limit) || x.curve != Curve::kClamp || x.term != kZero ||
      x.factor != kOne) {
    return {};
  }
  for (double* end : {&x.low, &x.high})
    *end = from_below ? std::max(*end, limit) : std::min(*end, limit);
  return x;
}

MaybeFormula Apply(const std::string& type, const std::vector<Formula>& in) {
  if (type == "Add") return Sum(in[0], in[1]);
  if (type == "Mul") return Times(in[0], in[1]);
  if (type == "RealDiv" && in[1].constant()) return Times(in[0], {.term = {1 / in[1].term[0]}});
  if (type == "Relu") return Bounded(in[0], {}, true);
  if (type == "Maximum" || type == "Minimum") return Bounded(in[0], in[1], type == "Maximum");
  if (type == "Erf") return Through(Curve::kErf, in[0]);
  if (type == "Tanh") return Through(Curve::kTanh, in[0]);
  if (type == "Sigmoid") return Through(Curve::kSigmoid, in[0]);
  return {};
}

// Equal but for the rounding of constants to float32.
bool Near(const Polynomial& a, const Polynomial& b) {
  return std::ranges::equal(
      a, b, [](double x, double y) { return std::abs(x - y) <= 2e-7 * std::abs(y); });
}

std::optional<Activation> Make(ActivationKind kind, double alpha = 0, double beta = 0) {
  return Activation{kind, static_cast<float>(alpha), static_cast<float>(beta)};
}

std::optional<Activation> RecognizeClamp(const Formula& f) {
  if (f.term != kZero) return {};
  if (f.factor == kOne && f.argument == kIdentity)
    return Make(ActivationKind::kClamp, f.low, f.high);
  if (f.low != 0 || !(f.high > 0) || std::isinf(f.high) || f.argument[2] != 0 || f.argument[3] != 0)
    return {};
  const double unit = 1 / f.high;
  if (Near(f.factor, {unit}))
    return Make(ActivationKind::kHardSigmoid, f.argument[1] * unit, f.argument[0] * unit);
  if (Near(f.factor, {0, unit}))
    return Make(ActivationKind::kHardSwish, f.argument[1] * unit, f.argument[0] * unit);
  return {};
}

std::optional<Activation> Recognize(const Formula& f) {
  constexpr Polynomial kHalf = {0, 0.5};
  const bool bare = f.term == kZero && f.factor == kOne && f.argument == kIdentity;
  const bool gelu = Near(f.term, kHalf) && Near(f.factor, kHalf);
  const bool odd = f.argument[0] == 0 && f.argument[2] == 0;
  if (f.curve == Curve::kClamp) return RecognizeClamp(f);
  if (f.curve == Curve::kSigmoid && bare) return Make(ActivationKind::kSigmoid);
  if (f.curve == Curve::kTanh && bare) return Make(ActivationKind::kTanh);
  if (f.curve == Curve::kSigmoid && f.term == kZero && f.factor == kIdentity && odd &&
      f.argument[3] == 0) {
    return Make(ActivationKind::kSilu, f.argument[1]);
  }
  if (f.curve == Curve::kErf && gelu && Near(f.argument, {0, std::numbers::sqrt2 / 2}))
    return Make(ActivationKind::kGelu);
  if (f.curve == Curve::kTanh && gelu && odd)
    return Make(ActivationKind::kGeluTanh, f.argument[1], f.argument[3]);
  return {};
}

// The nodes that are functions of x alone, producers first, with their formulas.
class FunctionsOf {
 public:
  explicit FunctionsOf(const Value& x) : x_(x), formulas_{{&x, {.term = kIdentity}}} {
    AddReadersOf(x);
    for (size_t next = 0; next < nodes_.size() && nodes_.size() < kMaxNodes; ++next) {
      AddReadersOf(*nodes_[next]->output());
    }
  }

  std::optional<ActivationMatch> LongestActivation() const {
    for (auto last = nodes_.end(); last != nodes_.begin(); --last) {
      Value* result = last[-1]->output();
      const std::optional<Activation> activation = Recognize(formulas_.at(result));
      if (!activation) continue;
      std::vector<const Node*> nodes(nodes_.begin(), last);
      if (!OutsideReader(nodes)) return ActivationMatch{*activation, result, std::move(nodes)};
    }
    return {};
  }

  Matched<ActivationMatch> ActivationThrough(const Node& curve) const {
    for (const Node* last : nodes_ | std::views::reverse) {
      const std::optional<Activation> activation = Recognize(formulas_.at(last->output()));
      if (!activation) continue;
      std::vector<const Node*> nodes = PartsOf(*last);
      if (std::ranges::count(nodes, &curve) == 0) continue;
      if (const Decline reader = OutsideReader(nodes, /*x_may_be_shared=*/true)) return reader;
      return ActivationMatch{*activation, last->output(), std::move(nodes)};
    }
    return kNoCandidate;
  }

  const Node* FirstCurve() const {
    const auto found = std::ranges::find_if(
        nodes_, [&](const Node* node) { return !formulas_.at(node->output()).polynomial(); });
    return found != nodes_.end() ? *found : nullptr;
  }

  Decline WhyNoActivation() const {
    for (auto last = nodes_.end(); last != nodes_.begin(); --last) {
      if (Recognize(formulas_.at(last[-1]->output()))) return OutsideReader({nodes_.begin(), last});
    }
    return {FirstCurve(),
            "it is part of a formula that is no activation of the kernels: Relu, Clip, LeakyRelu, "
            "Sigmoid, Tanh, SiLU, GELU, HardSigmoid or HardSwish"};
  }

 private:
  // The nodes that lead from x to `last`, producers first.
  std::vector<const Node*> PartsOf(const Node& last) const {
    std::vector<const Node*> parts;
    for (const Node* node : nodes_ | std::views::reverse) {
      const auto reads_it = [&](const Node* part) {
        return std::ranges::count(part->inputs(), node->output()) > 0;
      };
      if (node == &last || std::ranges::any_of(parts, reads_it)) parts.push_back(node);
    }
    std::ranges::reverse(parts);
    return parts;
  }

  // What keeps `nodes` from becoming one, if anything does.
  Decline OutsideReader(const std::vector<const Node*>& nodes, bool x_may_be_shared = false) const {
    for (size_t i = x_may_be_shared ? 1 : 0; i < nodes.size(); ++i) {
      const Value& value = i == 0 ? x_ : *nodes[i - 1]->output();
      for (const Use& use : value.uses()) {
        if (std::ranges::count(nodes, use.node) == 0) return AlsoReadBy(value, *use.node);
      }
    }
    return {};
  }

  void AddReadersOf(const Value& value) {
    if (value.uses().size() > kMaxUses) return;
    std::vector<const Node*> readers;
    for (const Use& use : value.uses()) readers.push_back(use.node);
    std::ranges::sort(readers, {}, &Node::id);
    for (const Node* reader : readers) {
      if (reader->output_count() != 1 || formulas_.contains(reader->output()) ||
          reader->output()->type().dims != x_.dims())
        continue;
      if (const MaybeFormula formula = FormulaOf(*reader)) {
        formulas_.emplace(reader->output(), *formula);
        nodes_.push_back(reader);
      }
    }
  }

  MaybeFormula FormulaOf(const Node& node) const {
    std::vector<Formula> inputs;
    for (const Value* input : node.inputs()) {
      if (const auto known = formulas_.find(input); known != formulas_.end()) {
        inputs.push_back(known->second);
      } else if (const std::optional<double> number = ScalarOf(input)) {
        inputs.push_back({.term = {*number}});
      } else {
        return {};
      }
    }
    return Apply(node.type(), inputs);
  }

  const Value& x_;
  std::unordered_map<const Value*, Formula> formulas_;
  std::vector<const Node*> nodes_;
};

// x < 0 ? slope * x : x
std::optional<ActivationMatch> MatchLeakyRelu(const Value& x) {
  if (x.uses().size() != 3) return {};
  for (const Use& use : x.uses()) {
    const Node& select = *use.node;
    if (select.type() != "SelectV2" || use.port != 2 || select.output()->dims() != x.dims())
      continue;
    const Node* test = MadeBy(select.input(0), "Less");
    const Node* scaled = MadeBy(select.input(1), "Mul");
    if (test == nullptr || scaled == nullptr || test->input(0) != &x ||
        ScalarOf(test->input(1)) != 0 || std::ranges::count(scaled->inputs(), &x) != 1 ||
        test->output()->uses().size() != 1 || scaled->output()->uses().size() != 1) {
      continue;
    }
    if (const std::optional<double> slope = ScalarFactor(*scaled, &x)) {
      return ActivationMatch{
          *Make(ActivationKind::kLeakyRelu, *slope), select.output(), {test, scaled, &select}};
    }
  }
  return {};
}

}  // namespace

std::optional<ActivationMatch> MatchActivation(const Value& x) {
  if (std::optional<ActivationMatch> leaky = MatchLeakyRelu(x)) return leaky;
  return FunctionsOf(x).LongestActivation();
}

Matched<ActivationMatch> MatchActivationThrough(const Value& x, const Node& curve) {
  return FunctionsOf(x).ActivationThrough(curve);
}

Decline WhyNoActivation(const Value& x) { return FunctionsOf(x).WhyNoActivation(); }

const Node* FindCurve(const Value& x) { return FunctionsOf(x).FirstCurve(); }

}  // namespace ge
