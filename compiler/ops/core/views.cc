// Ops that only rearrange elements. Most become strides, and cost no step.
#include <algorithm>

#include "compiler/ir/op_def.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/core/elements.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

using rt2::Code;

// The sizes that one side has and the other lacks. Cancelling before multiplying keeps the
// quotient simple.
Expr ProductWithout(Dims sizes, const Dims& other) {
  for (const Expr size : other) {
    if (const auto duplicate = std::ranges::find(sizes, size); duplicate != sizes.end())
      sizes.erase(duplicate);
  }
  return Product(sizes);
}

Dims ResolveShape(Inference& op, const Dims& from, Dims to) {
  Dims given;
  Expr open_count = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (op.attr<int64_t>("allowzero") == 0 && axis < from.size()) {
      to[axis] = Select(Equal(to[axis], 0), from[axis], to[axis]);
    }
    op.Require(LessEqual(-1, to[axis]), "the new shape has the size {}", {to[axis]});
    open_count = open_count + Equal(to[axis], -1);
    given.push_back(Select(Equal(to[axis], -1), 1, to[axis]));
  }
  op.Require(LessEqual(open_count, 1), "the new shape has -1 more than once");
  op.Require(Or(Equal(open_count, 0), NotEqual(Product(given), 0)),
             "the size for -1 is ambiguous, since another size of the new shape is 0");
  const Expr rest = FloorDiv(ProductWithout(from, given), ProductWithout(given, from));
  for (Expr& size : to) size = Select(Equal(size, -1), rest, size);
  op.Require(Equal(Product(from), Product(to)), "x has {} elements, but the new shape holds {}",
             {Product(from), Product(to)});
  return to;
}

void InferReshape(Inference& op) {
  const Dims& dims = op.dims(0);
  const auto first = static_cast<int64_t>(op.Axis(op.attr<int64_t>("axis"), dims.size() + 1));
  const int64_t available = std::ssize(dims) - first;
  const int64_t count =
      op.attr<int64_t>("num_axes") == -1 ? available : op.attr<int64_t>("num_axes");
  if (count < 0 || count > available) {
    op.Fail(Code::kShapeMismatch, "x has no {} axes from axis {} on", count, first);
  }
  const auto begin = dims.begin() + first;
  Dims result = ResolveShape(op, {begin, begin + count}, op.ReadInts(1));
  result.insert(result.begin(), dims.begin(), begin);
  result.insert(result.end(), begin + count, dims.end());
  op.SetOutput(0, op.dtype(0), result, IsTracked(result) ? op.input(0)->elements() : std::nullopt);
}

void InferTranspose(Inference& op) {
  const std::vector<size_t> perm = op.Axes(op.ConstantInts(1), op.rank(0));
  op.RequireRank(0, perm.size());
  Dims dims;
  for (const size_t axis : perm) dims.push_back(op.dims(0)[axis]);
  std::optional<Dims> elements = IsTracked(dims) ? op.input(0)->elements() : std::nullopt;
  if (elements) {
    const Ints source_strides = RowMajorStrides(*Constants(op.dims(0)));
    Ints strides;
    for (const size_t axis : perm) strides.push_back(source_strides[axis]);
    elements = ViewElements(*elements, *Constants(dims), strides);
  }
  op.SetOutput(0, op.dtype(0), dims, elements);
}

void InferBroadcastTo(Inference& op) {
  const Dims& from = op.dims(0);
  const Dims to = op.ReadInts(1);
  if (to.size() < from.size()) {
    op.Fail(Code::kShapeMismatch, "the shape {} does not broadcast to {}", ToString(from),
            ToString(to));
  }
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const Expr size = to[to.size() - from.size() + axis];
    op.Require(Or(Equal(from[axis], size), Equal(from[axis], 1)),
               "the size {} does not broadcast to {}", {from[axis], size});
  }
  const bool valid = std::ranges::all_of(to, [](Expr size) { return size.bounds().min >= 0; });
  op.SetOutput(0, op.dtype(0), to, valid ? BroadcastElements(*op.input(0), to) : std::nullopt);
}

std::optional<Dims> WindowElements(const Value& x, const Dims& starts, const Dims& sizes,
                                   const Dims& steps) {
  const std::optional<Ints> first = Constants(starts);
  std::optional<Ints> strides = Constants(steps);
  if (!first || !strides || !IsTracked(sizes) || !IsTracked(x.dims())) return std::nullopt;
  const std::optional<Dims> elements = x.elements();
  if (!elements) return std::nullopt;
  if (Product(sizes) == 0) return Dims();
  const Ints source_strides = RowMajorStrides(*Constants(x.dims()));
  int64_t offset = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    offset += (*first)[axis] * source_strides[axis];
    // Any step goes with a size of 1, even one that would overflow here.
    (*strides)[axis] = sizes[axis] == 1 ? 0 : (*strides)[axis] * source_strides[axis];
  }
  return ViewElements(*elements, *Constants(sizes), *strides, offset);
}

void InferWindow(Inference& op) {
  const Dims starts = op.ReadInts(1);
  const Dims sizes = op.ReadInts(2);
  const Dims steps = op.ReadInts(3);
  for (const Dims* list : {&starts, &sizes, &steps}) op.RequireRank(0, list->size());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Expr limit = op.dims(0)[axis];
    const Expr last = starts[axis] + (Max(sizes[axis] - 1, 0) * steps[axis]);
    const Expr inside =
        And(LessEqual(0, Min(starts[axis], last)), Less(Max(starts[axis], last), limit));
    op.Require(LessEqual(0, sizes[axis]), "it takes {} elements of an axis", {sizes[axis]});
    if (starts[axis] == 0 && steps[axis] == 1 && Provably(LessEqual(sizes[axis], limit))) continue;
    op.Require(Or(Equal(sizes[axis], 0), inside),
               "it takes elements {} to {} of an axis of size {}", {starts[axis], last, limit});
  }
  op.SetOutput(0, op.dtype(0), sizes, WindowElements(*op.input(0), starts, sizes, steps));
}

void InferDiagonals(Inference& op) {
  const Dims matrix = op.ReadInts(1);
  Dims dims = op.dims(0);
  if (dims.empty() || matrix.size() != 2) {
    op.Fail(Code::kShapeMismatch, "it takes vectors, and the two sizes of a matrix");
  }
  op.Require(Equal(dims.back(), matrix[0] + matrix[1]), "{} numbers do not fill {} by {}",
             {dims.back(), matrix[0], matrix[1]});
  dims.back() = matrix[0];
  dims.push_back(matrix[1]);
  op.SetOutput(0, op.dtype(0), dims);
}

void InferOverlappingWindows(Inference& op) {
  Dims dims = op.dims(0);
  const size_t axis = op.Axis(op.attr<int64_t>("axis"), dims.size());
  const Dims widths = op.ReadInts(1);
  if (widths.size() != 1) op.Fail(Code::kShapeMismatch, "its width must be one number");
  const Expr width = widths[0];
  op.Require(And(LessEqual(0, width), LessEqual(width, dims[axis])),
             "a window of {} does not fit an axis of size {}", {width, dims[axis]});
  dims[axis] = dims[axis] - width + 1;
  dims.insert(dims.begin() + static_cast<ptrdiff_t>(axis) + 1, width);
  op.SetOutput(0, op.dtype(0), dims);
}

void InferCopy(Inference& op) { op.SetOutput(0, op.dtype(0), op.dims(0)); }

std::vector<Value*> AsIdentity(Expansion& op) {
  return {op.builder().Op("Identity", {op.input(0)})};
}

std::optional<Dims> ConcatElements(const Inference& op, const Dims& dims, size_t axis) {
  if (IsFloat(op.dtype(0)) || !IsTracked(dims)) return std::nullopt;
  std::vector<Dims> rows(*Product(std::span(dims).first(axis)).constant());
  for (size_t port = 0; port < op.input_count(); ++port) {
    const std::optional<Dims> part = op.input(port)->elements();
    if (!part) return std::nullopt;
    for (size_t i = 0; i < part->size(); ++i)
      rows[i * rows.size() / part->size()].push_back((*part)[i]);
  }
  Dims elements;
  for (const Dims& row : rows) elements.insert(elements.end(), row.begin(), row.end());
  return elements;
}

// The size that the parts share on `axis`. One that is empty along `joined` has no say, as in ONNX
// Runtime: callers start a cache with an empty tensor of any batch.
Expr SharedSize(const Inference& op, size_t joined, size_t axis) {
  const auto length = [&](size_t port) { return op.dims(port)[joined]; };
  std::optional<Expr> certain;
  std::optional<Expr> fixed;
  for (size_t port = 0; port < op.input_count(); ++port) {
    const Expr size = op.dims(port)[axis];
    if (length(port).bounds().min > 0 && (!certain || size.is_constant())) certain = size;
    // Later ops gain much from a fixed size, so it is given up only if it may be such a stand-in.
    if (length(port) != 0 && size.constant() > (port == 0 ? 1 : -1)) fixed = size;
  }
  if (certain) return *certain;
  if (fixed) return *fixed;
  Expr shared = op.dims(0)[axis];
  for (size_t port = op.input_count(); port-- > 0;)
    shared = Select(Equal(length(port), 0), shared, op.dims(port)[axis]);
  return shared;
}

void InferConcat(Inference& op) {
  Dims dims = op.dims(0);
  const size_t joined = op.Axis(op.attr<int64_t>("concat_dim"), dims.size());
  for (size_t port = 1; port < op.input_count(); ++port) {
    op.SameType(0, port);
    op.RequireRank(port, dims.size());
    dims[joined] = dims[joined] + op.dims(port)[joined];
  }
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const auto agrees = [&](const Value* part) { return part->dims()[axis] == dims[axis]; };
    if (axis == joined || std::ranges::all_of(op.node().inputs(), agrees)) continue;
    dims[axis] = SharedSize(op, joined, axis);
    for (size_t port = 0; port < op.input_count(); ++port) {
      const Expr size = op.dims(port)[axis];
      op.Require(Or(Equal(op.dims(port)[joined], 0), Equal(dims[axis], size)),
                 "its inputs have the sizes {} and {} on axis {}",
                 {port == 0 ? size : dims[axis], port == 0 ? dims[axis] : size,
                  static_cast<int64_t>(axis)});
    }
  }
  op.SetOutput(0, op.dtype(0), dims, ConcatElements(op, dims, joined));
}

std::vector<OpDef> ViewOps() {
  return {
      {.name = "Reshape",
       .doc =
           "x in a new shape, where -1 takes what is left and 0 copies a size unless `allowzero`.",
       .inputs = {"x", "shape"},
       .attrs = {{"axis", 0}, {"num_axes", -1}, {"allowzero", 0}},
       .infer = InferReshape},
      {.name = "Transpose",
       .doc = "Axis i of y is axis perm[i] of x.",
       .inputs = {"x", "perm"},
       .infer = InferTranspose},
      {.name = "BroadcastTo",
       .doc = "x repeated along its axes of size 1 to have the given shape.",
       .inputs = {"x", "shape"},
       .infer = InferBroadcastTo},
      {.name = "Window",
       .doc = "On each axis, `sizes` elements from `starts` on, `steps` apart.",
       .inputs = {"x", "starts", "sizes", "steps"},
       .internal = true,
       .infer = InferWindow},
      {.name = "Diagonals",
       .doc = "Matrices of `sizes` [m, n] with y[..., i, j] = x[..., m - i + j].",
       .inputs = {"x", "sizes"},
       .internal = true,
       .infer = InferDiagonals},
      {.name = "OverlappingWindows",
       .doc = "Replaces `axis` by two: where a window starts, and the `width` elements in it.",
       .inputs = {"x", "width"},
       .attrs = {{"axis", AttrType::kInt}},
       .internal = true,
       .infer = InferOverlappingWindows},
      {.name = "Contiguous",
       .doc = "x, in row-major order in memory. Only an export takes its formula.",
       .inputs = {"x"},
       .internal = true,
       .infer = InferCopy,
       .expand = AsIdentity,
       .expand_if = [](const Node& /*node*/) { return false; }},
      {.name = "Copy",
       .doc = "x, in memory of its own. Only an export takes its formula.",
       .inputs = {"x"},
       .internal = true,
       .infer = InferCopy,
       .expand = AsIdentity,
       .expand_if = [](const Node& /*node*/) { return false; }},
      {.name = "ConcatD",
       .doc = "The inputs joined along `concat_dim`. One that is empty there may have any other "
              "sizes.",
       .inputs = {"x*"},
       .attrs = {{"concat_dim", AttrType::kInt}, {"N", 1}},
       .infer = InferConcat},
  };
}

const BuiltinOps kOps(ViewOps);

}  // namespace
}  // namespace ge
