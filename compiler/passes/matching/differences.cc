#include "compiler/passes/matching/differences.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <vector>

#include "compiler/ir/op_def.h"
#include "compiler/ir/text_form.h"
#include "compiler/passes/editing/region.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

constexpr std::array<std::string_view, 9> kAxisNames = {
    "axes",      "axis", "begin_norm_axis", "begin_params_axis", "concat_dim", "dim",
    "dimension", "perm", "split_dim"};

bool NamesAxes(std::string_view name) { return std::ranges::count(kAxisNames, name) > 0; }

std::string_view InputName(const Node& node, size_t port) {
  const std::vector<PortRange> ranges = InputRanges(node);
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (port < ranges[i].first + ranges[i].count) return node.def().inputs[i].name;
  }
  return {};
}

// The rank that the node's negative axes count back from.
std::optional<int64_t> RankForAxes(const Node& node) {
  const std::string& type = node.type();
  const Value* value = nullptr;
  if (type.starts_with("Unsqueeze") || type == "Pack" || type == "OneHot") value = node.output();
  for (size_t port = 0; value == nullptr && port < node.inputs().size(); ++port) {
    if (!NamesAxes(InputName(node, port))) value = node.input(port);
  }
  if (value == nullptr || !value->type().dims) return std::nullopt;
  return std::ssize(value->dims());
}

bool SameAxes(Ints a, Ints b, const Node& node) {
  const std::string& type = node.type();
  const bool is_set =
      type.starts_with("Reduce") || type.starts_with("Squeeze") || type.starts_with("Unsqueeze");
  const int64_t rank = RankForAxes(node).value_or(0);
  for (Ints* axes : {&a, &b}) {
    for (int64_t& axis : *axes) axis += axis < 0 ? rank : 0;
    if (is_set) std::ranges::sort(*axes);
  }
  return a == b;
}

bool SameNumber(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// Models hold float attributes in 32 bits, and patterns are written in 64.
bool SameFloat(double a, double b) {
  return SameNumber(static_cast<float>(a), static_cast<float>(b));
}

bool SameAttr(const Attr& a, const Attr& b) {
  if (TypeOf(a) != TypeOf(b)) return false;
  if (TypeOf(a) == AttrType::kFloat) return SameFloat(std::get<double>(a), std::get<double>(b));
  if (TypeOf(a) == AttrType::kFloats) {
    using Floats = std::vector<double>;
    return std::ranges::equal(std::get<Floats>(a), std::get<Floats>(b), SameFloat);
  }
  if (TypeOf(a) == AttrType::kTensor) {
    return std::get<Tensor>(a).WithFormat(Format::kNd) ==
           std::get<Tensor>(b).WithFormat(Format::kNd);
  }
  return Identical(a, b);
}

// Calls `same` with each pair of positions that broadcasting brings together, while it holds.
bool AllPairs(Ints a, Ints b, const std::function<bool(int64_t, int64_t)>& same) {
  const size_t rank = std::max(a.size(), b.size());
  a.insert(a.begin(), rank - a.size(), 1);
  b.insert(b.begin(), rank - b.size(), 1);
  Ints both(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) return false;
    both[axis] = a[axis] == 1 ? b[axis] : a[axis];
  }
  const auto position = [&](const Ints& shape, int64_t flat) {
    int64_t found = 0;
    int64_t stride = 1;
    for (size_t axis = rank; axis-- > 0; flat /= both[axis]) {
      if (shape[axis] != 1) found += flat % both[axis] * stride;
      stride *= shape[axis];
    }
    return found;
  };
  const int64_t count = ElementCount(both);
  for (int64_t flat = 0; flat < count; ++flat) {
    if (!same(position(a, flat), position(b, flat))) return false;
  }
  return true;
}

// Floats are compared at the lower of the two precisions.
std::vector<double> RoundedLike(const Tensor& tensor, DataType other) {
  std::vector<double> values = tensor.ToFloats();
  const bool narrower = rt2::IsFloat(other) && rt2::IsFloat(tensor.dtype()) &&
                        rt2::SizeOf(other) < rt2::SizeOf(tensor.dtype());
  return narrower ? Tensor::FromFloats(other, tensor.shape(), values).ToFloats() : values;
}

bool SameValues(const Tensor& a, const Tensor& b) {
  if (a.count() == 0 || b.count() == 0) return a.count() == b.count();
  if (!rt2::IsFloat(a.dtype()) && !rt2::IsFloat(b.dtype())) {
    const Ints x = a.ToInts();
    const Ints y = b.ToInts();
    return AllPairs(a.shape(), b.shape(), [&](int64_t i, int64_t j) { return x[i] == y[j]; });
  }
  const std::vector<double> x = RoundedLike(a, b.dtype());
  const std::vector<double> y = RoundedLike(b, a.dtype());
  return AllPairs(a.shape(), b.shape(),
                  [&](int64_t i, int64_t j) { return SameNumber(x[i], y[j]); });
}

bool MeansTheSame(const Attr& wanted, const Attr& found, std::string_view key, const Node& node,
                  std::optional<Use> reader) {
  if (TypeOf(wanted) != TypeOf(found)) return false;
  if (const auto* a = std::get_if<Tensor>(&wanted)) {
    const Tensor& b = std::get<Tensor>(found);
    if (reader && NamesAxes(InputName(*reader->node, reader->port))) {
      return SameAxes(a->ToInts(), b.ToInts(), *reader->node);
    }
    return SameValues(*a, b);
  }
  if (NamesAxes(key) && TypeOf(wanted) == AttrType::kInt) {
    return SameAxes({std::get<int64_t>(wanted)}, {std::get<int64_t>(found)}, node);
  }
  if (NamesAxes(key) && TypeOf(wanted) == AttrType::kInts) {
    return SameAxes(std::get<Ints>(wanted), std::get<Ints>(found), node);
  }
  return SameAttr(wanted, found);
}

std::string Show(const Attr* attr) { return attr != nullptr ? ToText(*attr, 8) : "not set"; }

}  // namespace

std::optional<std::string_view> FindExactDifference(const Node& pattern, const Node& node) {
  for (const AttrDef& def : pattern.def().attrs) {
    const Attr* wanted = pattern.FindAttr(def.name);
    const Attr* found = node.FindAttr(def.name);
    if (wanted == nullptr || found == nullptr ? wanted != found : !SameAttr(*wanted, *found)) {
      return def.name;
    }
  }
  return std::nullopt;
}

std::optional<std::string_view> FindUnreadDifference(
    const Node& pattern, const Node& node, std::optional<Use> reader,
    const std::function<bool(std::string_view key)>& was_read) {
  for (const AttrDef& def : pattern.def().attrs) {
    const Attr* wanted = pattern.FindAttr(def.name);
    const Attr* found = node.FindAttr(def.name);
    if (wanted == found || was_read(def.name)) continue;
    if (wanted == nullptr || found == nullptr ||
        !MeansTheSame(*wanted, *found, def.name, node, reader)) {
      return def.name;
    }
  }
  return std::nullopt;
}

std::string DescribeDifference(const Node& pattern, const Node& node, std::string_view key) {
  const std::string what = IsConst(node) ? "value" : rt2::Text("attribute '{}'", key);
  return rt2::Text("its {} is {}, but the pattern's is {}", what, Show(node.FindAttr(key)),
                   Show(pattern.FindAttr(key)));
}

}  // namespace ge
