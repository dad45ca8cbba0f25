// Einstein summation, as a chain of matrix products from left to right.
#include <algorithm>
#include <cctype>
#include <string>

#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

// An array with one label for each axis. The axes of an ellipsis get labels below any letter,
// counting down to 1 at the last, so that they line up as broadcasting wants.
struct Term {
  Array array;
  std::string labels;

  int64_t AxisOf(char label) const { return static_cast<int64_t>(labels.find(label)); }
};

bool Has(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

std::string WithEllipsis(const Expansion& op, std::string labels, int64_t count) {
  const size_t at = labels.find("...");
  if (at != std::string::npos) labels.erase(at, 3);
  if (!std::ranges::all_of(labels, [](unsigned char label) { return std::isalpha(label) != 0; })) {
    op.Fail(Code::kShapeMismatch, "its equation '{}' is not well formed",
            op.attr<std::string>("equation"));
  }
  for (char label = 1; at != std::string::npos && label <= count; ++label)
    labels.insert(at, 1, label);
  return labels;
}

std::vector<Term> ReadTerms(Expansion& op, std::string_view left) {
  if (std::ranges::count(left, ',') + size_t{1} != op.input_count()) {
    op.Fail(Code::kShapeMismatch, "'{}' does not have one term for each of its {} inputs", left,
            op.input_count());
  }
  std::vector<Term> terms;
  for (const Array& x : InputsBetween(op, 0, op.input_count())) {
    const std::string_view spelling = left.substr(0, left.find(','));
    left.remove_prefix(std::min(left.size(), spelling.size() + 1));
    terms.push_back({x.Widened(),
                     WithEllipsis(op, std::string(spelling), x.rank() + 3 - std::ssize(spelling))});
    if (std::ssize(terms.back().labels) != x.rank()) {
      op.Fail(Code::kShapeMismatch, "the term '{}' does not fit the shape {}", spelling,
              ToString(x.dims()));
    }
  }
  return terms;
}

std::string OutputLabels(const Expansion& op, const std::string& equation,
                         const std::vector<Term>& terms) {
  std::string all;
  for (const Term& term : terms) all += term.labels;
  std::ranges::sort(all);
  char broadcast_rank = 0;
  while (Has(all, static_cast<char>(broadcast_rank + 1))) ++broadcast_rank;
  std::string output = "...";
  if (const size_t arrow = equation.find("->"); arrow != std::string::npos) {
    output = equation.substr(arrow + 2);
  } else {
    for (const char label : all) {
      if (label > broadcast_rank && std::ranges::count(all, label) == 1) output += label;
    }
  }
  output = WithEllipsis(op, output, broadcast_rank);
  for (const char label : output) {
    if (Has(all, label) && std::ranges::count(output, label) == 1) continue;
    op.Fail(Code::kShapeMismatch, "its result has '{}' twice, or no input has it", label);
  }
  return output;
}

Array Arranged(const Term& term, const std::string& labels) {
  Ints perm;
  for (const char label : labels) perm.push_back(term.AxisOf(label));
  return term.array.Transpose(perm);
}

// Takes the diagonal where a label repeats, and sums over the labels that are not `needed`.
Term Simplified(Term term, const std::string& needed) {
  for (int64_t axis = std::ssize(term.labels) - 1; axis >= 0; --axis) {
    const char label = term.labels[axis];
    const int64_t first = term.AxisOf(label);
    const Array x = term.array;
    if (first != axis) {
      const Expr size = x.dim(axis);
      x.op().Require(Equal(x.dim(first), size), "a diagonal has the sizes {} and {}",
                     {x.dim(first), size});
      term.array =
          x.MoveAxis(axis, first).MergeAxes(first, first + 2).Slice(first, 0, size, size + 1);
    } else if (!Has(needed, label)) {
      term.array = x.Sum({axis}).Without({axis});
    } else {
      continue;
    }
    term.labels.erase(axis, 1);
  }
  return term;
}

Term Contracted(const Term& a, const Term& b, const std::string& needed) {
  std::string batch;
  std::string summed;
  std::string rows;
  std::string columns;
  for (const char label : a.labels) {
    (!Has(b.labels, label) ? rows : Has(needed, label) ? batch : summed) += label;
  }
  for (const char label : b.labels) {
    if (!Has(a.labels, label)) columns += label;
  }
  const auto sizes = [](const Term& term, const std::string& labels) {
    Dims dims;
    for (const char label : labels) dims.push_back(term.array.dim(term.AxisOf(label)));
    return dims;
  };
  const Dims depth = a.array.op().Broadcast(sizes(a, summed), sizes(b, summed));
  const auto matrices = [&](const Term& term, const std::string& own) {
    return Arranged(term, batch + own + summed)
        .BroadcastTo(Joined(sizes(term, batch + own), depth))
        .Reshape(Joined(sizes(term, batch), {Product(sizes(term, own)), Product(depth)}));
  };
  const Array left = matrices(a, rows);
  const Array right = matrices(b, columns).Transposed();
  // Many products of one row by one column are quicker as a sum.
  const bool dots = !batch.empty() && rows.empty() && columns.empty() && SizeOf(left.dtype()) >= 4;
  const Array product = summed.empty() ? left * right
                        : dots         ? (left * right.Transposed()).Sum({-1})
                                       : MatMul(left, right);
  const Dims dims =
      Joined(product.dims(0, std::ssize(batch)), Joined(sizes(a, rows), sizes(b, columns)));
  return {product.Reshape(dims), batch + rows + columns};
}

Array Einsum(Expansion& op) {
  std::string equation = op.attr<std::string>("equation");
  std::erase(equation, ' ');
  const std::vector<Term> terms =
      ReadTerms(op, std::string_view(equation).substr(0, equation.find("->")));
  const std::string output = OutputLabels(op, equation, terms);
  const auto needed_from = [&](size_t first) {
    std::string labels = output;
    for (size_t i = first; i < terms.size(); ++i) labels += terms[i].labels;
    return labels;
  };
  Term result = Simplified(terms[0], needed_from(1));
  for (size_t i = 1; i < terms.size(); ++i) {
    const std::string needed = needed_from(i + 1);
    result = Contracted(result, Simplified(terms[i], needed + result.labels), needed);
  }
  return Arranged(result, output).As(op.dtype(0));
}

std::vector<OpDef> EinsumOps() {
  return {{.name = "Einsum",
           .doc = "Sums of products, as in numpy.einsum.",
           .inputs = {"x*"},
           .attrs = {{"equation", AttrType::kString}, {"N", AttrType::kInt}},
           .expand = Formula(Einsum)}};
}

const BuiltinOps kOps(EinsumOps);

}  // namespace
}  // namespace ge::composite
