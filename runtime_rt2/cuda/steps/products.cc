#include "runtime_rt2/cuda/steps/products.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/cuda/libraries/blas.h"
#include "runtime_rt2/encodings/panels.h"

namespace rt2::cuda {
namespace {

// Calls visit(matrices, panels) for the whole panels and for the last, narrower one, with views of
// the same dims. `matrices` is [groups, n, k...], and `panels` is [groups, panels, 16, k...].
template <class Visit>
void ForEachPanelPart(const BoundView& matrices, const BoundView& panels, const Visit& visit) {
  const int64_t whole = matrices.dims[1] / kPanelWidth;
  const int64_t rest = matrices.dims[1] % kPanelWidth;
  if (whole > 0) {
    visit(matrices.Sliced(1, 0, whole * kPanelWidth).Split(1, whole), panels.Sliced(1, 0, whole));
  }
  if (rest > 0) {
    visit(matrices.Sliced(1, whole * kPanelWidth, rest).Split(1, 1),
          panels.Sliced(1, whole, 1).Sliced(2, 0, rest));
  }
}

// With the padding between its rows.
void Clear(Context& context, const BoundView& array) {
  const int64_t bytes = array.dims[0] * array.strides[0] * array.element_size();
  Check(cudaMemsetAsync(array.data, 0, bytes, context.stream()));
}

// The last line of a panel may end in the padding of a row.
void Unpack(Context& context, const BoundView& packed, BoundView matrices) {
  if (packed.encoding == Encoding::kPlain) {
    const Sizes dims = {matrices.dims[0], matrices.dims[2], matrices.dims[1]};
    context.Copy(BoundView::Dense(packed.data, packed.dtype, dims).Permuted({0, 2, 1}), matrices);
    return;
  }
  const BoundView panels = StoredPanels(packed);
  const int64_t interleave = panels.dims.back();
  const int64_t lines = DivideUp(matrices.dims[2], interleave);
  matrices.dims[2] = lines * interleave;
  ForEachPanelPart(matrices.Split(2, lines), panels.Sliced(2, 0, lines).Permuted({0, 1, 3, 2, 4}),
                   [&](const BoundView& to, const BoundView& from) { context.Copy(from, to); });
}

// From matrices [groups, k, n] to panels [groups, panels, k, 16].
void Pack(Context& context, const BoundView& matrices, const BoundView& panels) {
  if (matrices.dims[2] % kPanelWidth != 0) {
    Clear(context, BoundView::Dense(panels.data, panels.dtype, {panels.count()}));
  }
  ForEachPanelPart(matrices.Permuted({0, 2, 1}), panels.Permuted({0, 1, 3, 2}),
                   [&](const BoundView& from, const BoundView& to) { context.Copy(from, to); });
}

bool IsRelu(const Activation& activation) {
  return activation.kind == ActivationKind::kClamp && activation.alpha == 0 &&
         activation.beta == std::numeric_limits<float>::infinity();
}

bool Suits(const SumTarget& library, const BoundView& rows) {
  const bool dense = rows.operand().IsDense();
  if (library.takes_gaps) return dense || rows.strides[0] >= rows.dims[1];
  return dense && rows.alignment() >= kVectorBytes;
}

BoundView AsFactor(Context& context, const BoundView& matrices, DataType dtype) {
  BoundView here = context.OnGpu(matrices);
  if (here.dtype == dtype && Blas::Reads(here)) return here;
  // A matrix that the whole batch shares is converted once.
  const BoundView distinct = here.strides[0] == 0 ? here.Sliced(0, 0, 1) : here;
  BoundView copy = context.Copy(distinct, context.ScratchWithAlignedRows(dtype, distinct.dims));
  if (here.strides[0] == 0) copy.strides[0] = 0;
  copy.dims[0] = here.dims[0];
  return copy;
}

}  // namespace

BoundEpilogue EpilogueOf(const Call& call, const fb::Epilogue* options) {
  using Step = contract::Product;
  return {.bias = call[Step::kBias],
          .addend = call.context.OnGpu(call[Step::kAddend]).AsRows(),
          .activation = ReadActivation(options != nullptr ? options->activation() : nullptr),
          .after = call.context.OnGpu(call[Step::kAfter]).AsRows(),
          .gate = options != nullptr && options->gate()};
}

BoundView StoredPanels(const BoundView& packed) {
  const PanelLayout& layout = CodecOf(packed.encoding).layout;
  const MatrixShape shape = MatrixShape::Of(packed.dims);
  BoundView stored = BoundView::Dense(
      packed.data, layout.stored != DataType::kUndefined ? layout.stored : packed.dtype,
      {shape.count, PanelCount(shape.columns),
       RoundUp(shape.depth, layout.depth_multiple) / layout.interleave, kPanelWidth,
       layout.interleave});
  stored.in_file = packed.in_file;
  return stored;
}

BoundView FloatPanels(Context& context, const BoundView& packed) {
  if (packed.encoding == Encoding::kPanels)
    return *context.OnGpu(StoredPanels(packed)).Merged(0, 2);
  const BoundView form = BoundView::Dense(
      nullptr, DataType::kFloat, {PanelCount(packed.dims[1]), packed.dims[0], kPanelWidth});
  return context.weights().Derived(packed, form, context.stream(),
                                   [&](const BoundView& matrix, const BoundView& panels) {
                                     Pack(context, matrix.Split(0, 1), panels.Split(0, 1));
                                   });
}

BoundView Unpacked(Context& context, const BoundView& panels, DataType dtype) {
  const MatrixShape shape = MatrixShape::Of(panels.dims);
  const Sizes dims = {shape.count, shape.columns, shape.depth};
  const auto unpack = [&](const BoundView& source, const BoundView& target) {
    if (target.strides[1] != shape.depth) Clear(context, target);
    Unpack(context, source, target);
  };
  if (panels.in_file) {
    return context.weights().Derived(panels, LayoutWithAlignedRows(dtype, dims), context.stream(),
                                     unpack);
  }
  BoundView matrices = context.ScratchWithAlignedRows(dtype, dims);
  unpack(panels, matrices);
  return matrices;
}

bool SumAndFinish(Context& context, const SumTarget& library, const BoundEpilogue& epilogue,
                  const BoundView& y, const Sum& sum) {
  const DataType widest = library.takes_float ? DataType::kFloat : library.factor_type;
  const bool direct = (y.dtype == library.factor_type || y.dtype == widest) && Suits(library, y);
  const BoundView target = direct ? y : context.Scratch(widest, y.dims);

  Fused fused = {.bias = context.VectorOf(epilogue.bias, target.dtype)};
  BoundEpilogue rest = epilogue;
  rest.bias = {};
  if (!rest.addend || (rest.addend.dtype == target.dtype && Suits(library, rest.addend))) {
    fused.addend = std::exchange(rest.addend, {});
    // The libraries do not promise that their ReLU passes NaN on, so float32 never relies on it.
    fused.relu = IsRelu(rest.activation) && library.factor_type != DataType::kFloat;
    if (fused.relu) rest.activation = {};
  }
  if (!sum(target, fused)) {
    if (!sum(target, {})) return false;
    rest = epilogue;
    rest.bias = context.OnGpu(rest.bias).AsRows();
  }
  if (!direct || !rest.empty()) LaunchFinish(rest, target, y, context.stream());
  return true;
}

void Multiply(Context& context, const Factors& factors, const BoundEpilogue& epilogue,
              const BoundView& y) {
  const BoundView a = AsFactor(context, factors.a, factors.dtype);
  const BoundView b = AsFactor(context, factors.b, factors.dtype);
  const int64_t batch = a.dims[0];
  const auto as_batch = [&](const BoundView& rows) {
    return factors.side_by_side ? rows.Split(1, batch).Permuted({1, 0, 2}) : rows.Split(0, batch);
  };
  const auto sum = [&](const BoundView& target, const Fused& fused) {
    if (batch > 1 && fused.bias && factors.side_by_side) return false;
    // The kernels for other operands are known to turn NaN into 0.
    const bool aligned = std::min({a.alignment(), b.alignment(), target.alignment(),
                                   fused.addend.alignment()}) >= kVectorBytes &&
                         (a.dims[2] | b.dims[2]) * a.element_size() % kVectorBytes == 0;
    if (fused.relu && !aligned) return false;
    return context.blas().Multiply(context, a, b, as_batch(target),
                                   {fused.bias, as_batch(fused.addend), fused.relu});
  };
  if (!SumAndFinish(context, {factors.dtype, true, true}, epilogue, y, sum)) {
    throw Error(Code::kUnsupported,
                "cuBLASLt has no kernel for a product of [{}] and [{}]; use the device 'cpu'",
                Join(a.dims), Join(b.dims));
  }
}

BoundView AsBatch(Context& context, const BoundView& matrices, DataType dtype) {
  const size_t batch_rank = matrices.rank() - 2;
  if (std::optional<BoundView> batch = matrices.Merged(0, batch_rank)) return *std::move(batch);
  return *context.Copy(matrices, context.ScratchWithAlignedRows(dtype, matrices.dims))
              .Merged(0, batch_rank);
}

void QueueMatMul(const Call& call) {
  using Step = contract::MatMul;
  const fb::MatMul& op = *call.dense().op_as_MatMul();
  Context& context = call.context;
  const BoundView y = call[Step::kY].AsRows();
  Factors factors = {.dtype = TypeOf(call.step.precision())};
  factors.a = AsBatch(context, call[Step::kX], factors.dtype);
  if (call[Step::kW].encoding != Encoding::kPlain) {
    if (!factors.a.Merged(0, 2)) factors.a = context.Densely(factors.a, factors.dtype);
    factors.a = factors.a.AsRows().Split(0, 1);
    factors.b = Unpacked(context, call[Step::kW], factors.dtype);
    if (!op.transposed()) factors.b = factors.b.Permuted({0, 2, 1});
  } else {
    factors.b = AsBatch(context, call[Step::kW], factors.dtype);
  }
  Multiply(context, factors, EpilogueOf(call, op.epilogue()), y);
}

void QueuePackPanels(const Call& call) {
  using Step = contract::PackPanels;
  Pack(call.context, call[Step::kX], *StoredPanels(call[Step::kY]).Merged(3, 5));
}

}  // namespace rt2::cuda
